/** Characters that a browser draws as nothing, or that reorder the text around them. Line breaks and tabs stay. */
const hidden = /[^\P{C}\n\t]|[\p{Default_Ignorable_Code_Point}\p{Zl}\p{Zp}\u2800]/gu;

/** Rows and names come from outside, and a person must see all that they hold. */
export function visible(text: string): string {
  return text.replace(hidden, (character) =>
    character.replace(/[^]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`),
  );
}
