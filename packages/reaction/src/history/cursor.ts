import { CodedError } from "@drasi-agent-router/runtime";

/** A point in a history. Its time shows whether the entry before it is still the same one. */
export interface Cursor {
  readonly id: string;
  readonly offset: number;
  readonly at: number;
}

export class InvalidCursorError extends CodedError<"invalid_arguments"> {}

export function encodeCursor(id: string, { offset, at }: Omit<Cursor, "id">): string {
  return `${id}.${offset}.${at}`;
}

export function decodeCursor(text: string): Cursor {
  const [, id, offset, at] = /^(\w{1,64})\.(\d{1,15})\.(-?\d{1,16})$/.exec(text) ?? [];
  if (id === undefined) throw new InvalidCursorError("invalid_arguments", "The cursor is not one that a history gave.");
  return { id, offset: Number(offset), at: Number(at) };
}
