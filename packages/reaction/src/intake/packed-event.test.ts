import { expect, test } from "vitest";
import { Changes } from "./packed-event.ts";

test("a row's cells come as written, in the columns' order, and the last of a repeated name counts", () => {
  const row = '{"id":1,"in":{"id":2,"only":3},"é":"ü", "id" : 9007199254740993.0 }';
  const changes = new Changes(Buffer.from(`[${row}]`), [0, 0, 1, 1 + Buffer.byteLength(row)]);
  const id = "9007199254740993.0";
  expect(changes.cells("after", 0, ["é", "id", "only", "id"])).toEqual(['"ü"', id, undefined, id]);
  expect(changes.cells("before", 0, ["id"])).toEqual([undefined]);
});
