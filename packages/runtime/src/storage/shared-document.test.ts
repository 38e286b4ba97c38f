import { expect, test } from "vitest";
import { z } from "zod";
import { manualClock, memoryWorld } from "../testing/index.ts";
import { documentBytesMax } from "./document-format.ts";
import { freshReads } from "./fresh-reads.ts";
import { SharedDocument } from "./shared-document.ts";

const format = { name: "list", version: 1, schema: z.object({ words: z.array(z.string()) }) };

function setUp() {
  const clock = manualClock();
  const world = memoryWorld({ clock });
  const open = () =>
    new SharedDocument({ storage: world.backend(), key: "list", format, initial: () => ({ words: [] }) });
  const add = (document, word) => document.update((draft) => draft.words.push(word));
  return { clock, world, open, add };
}

test("changes from several processes are each made once, and concurrent ones share a write", async () => {
  const { clock, world, open, add } = setUp();
  let puts = 0;
  world.intercept((call, proceed) => ((puts += call.kind === "put" ? 1 : 0), proceed()));
  const documents = [open(), open(), open()];
  const words = Array.from({ length: 90 }, (_, n) => `w${n}`);
  await clock.until(Promise.all(words.map((word, n) => add(documents[n % 3], word))));
  expect((await open().read()).words.toSorted()).toEqual(words.toSorted());
  expect(puts).toBeLessThan(10);
});

test("a write whose reply is lost is recognised by its token, even under a later write", async () => {
  const { world, open, add } = setUp();
  const remove = world.intercept(async (call, proceed) => {
    if (call.kind !== "put") return proceed();
    remove();
    await proceed();
    await add(open(), "later");
    throw new Error("lost");
  });
  await add(open(), "mine");
  expect(await open().read()).toEqual({ words: ["mine", "later"] });
});

test("a write that was given up on cannot land after a later answer that ignored it", async () => {
  const { world, open, add } = setUp();
  const document = open();
  let late;
  const remove = world.intercept(async (call, proceed) => {
    if (call.kind !== "put") return proceed();
    late = proceed;
    throw new Error("timeout");
  });
  await expect(add(document, "ghost")).rejects.toMatchObject({ code: "unavailable" });
  remove();
  expect(await document.update((draft) => draft.words.length)).toBe(0);
  await expect(late()).rejects.toThrow();
  expect(await document.read()).toEqual({ words: [] });
});

test.each([
  ['{"format_version":2,"secret":"MARKER"}', "unknown_format"],
  ['{"format_version":1,"revision":1,"tokens":[],"content":{"words":"MARKER"}}', "corrupt"],
  ["MARKER", "corrupt"],
  ["null", "corrupt"],
])("%s stops a change as %s, is not quoted and is left alone", async (text, code) => {
  const { world, open, add } = setUp();
  await world.state.put("list", text, undefined);
  const error = await add(open(), "word").catch((thrown) => thrown);
  expect(error.code).toBe(code);
  expect(error.message).not.toContain("MARKER");
  expect((await world.state.get("list")).value).toBe(text);
});

test("only the change that would pass 1 MiB once escaped is refused", async () => {
  const { world, open, add } = setUp();
  const document = open();
  const results = await Promise.allSettled(
    ["é".repeat(documentBytesMax / 7 - 100), "é".repeat(200), "small"].map((word) => add(document, word)),
  );
  expect(results.map((result) => result.reason?.code)).toEqual([undefined, "too_large", undefined]);
  expect((await world.state.get("list")).value).toMatch(/^[ -~]+$/);
});

test("a fresh read never joins one that began before it", async () => {
  let reads = 0;
  const read = freshReads(async () => ++reads);
  expect(await Promise.all([read(), read(), read()])).toEqual([1, 2, 2]);
});
