import type { VNode } from "preact";
import { plainText } from "../text/json-text.ts";
import { visible } from "../text/visible.ts";
import { timeText } from "./time.tsx";

/** Text from a user or a database. Its direction cannot affect what stands around it. */
export function Text({ children }: { children: string }): VNode {
  return <bdi>{visible(children)}</bdi>;
}

export function Code({ children }: { children: string }): VNode {
  return (
    <code>
      <Text>{children}</Text>
    </code>
  );
}

/** One value of a row, from its JSON text. Strings are set in the text face, and all else in the code face. */
export function Value({ json }: { json: string }): VNode {
  if (json.startsWith('"') && json !== '""') return <Text>{plainText(json)}</Text>;
  return (
    <span class={json === "null" ? "literal muted" : "literal"}>
      <Text>{json}</Text>
    </span>
  );
}

/** A sentence from the server, whose times are in UTC, with those in the reader's own time. */
export function Sentence({ children }: { children: string }): VNode {
  const local = (written: string): string =>
    Number.isNaN(Date.parse(written)) ? written : timeText(Date.parse(written));
  return <Text>{children.replace(/\d{4}-\d\d-\d\dT[\d:.]{8,12}Z/g, local)}</Text>;
}
