import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { Change } from "../wake.ts";

/** Its message names a side and a column, never a value. */
export class RowSchemaError extends Error {}

/**
 * The change with its rows as the schema gives them. An update that repairs a bad row becomes an insert,
 * since only now has the row come to be one that the handler can take.
 */
export async function typed<Given extends Pick<Change, "op" | "before" | "after">>(
  change: Given,
  schema: StandardSchemaV1,
): Promise<Given> {
  const { before, after, ...rest } = change;
  const old = before && (await schema["~standard"].validate(before));
  const next = after && (await schema["~standard"].validate(after));
  if (next?.issues) throw mismatch("after", next.issues);
  if (old?.issues && !next) throw mismatch("before", old.issues);
  const earlier = old?.issues ? { op: "i" } : old && { before: old.value };
  return { ...rest, ...earlier, ...(next && { after: next.value }) } as Given;
}

/** A schema's own messages may quote the row, and so may any step of a path after the first. */
function mismatch(side: "before" | "after", [issue]: readonly StandardSchemaV1.Issue[]): RowSchemaError {
  const step = issue?.path?.[0];
  const column = typeof step === "object" ? step.key : step;
  const place = typeof column === "string" ? ` at the column ${JSON.stringify(column.slice(0, 256))}` : "";
  return new RowSchemaError(`The ${side} row does not match the subscription's schema${place}.`);
}
