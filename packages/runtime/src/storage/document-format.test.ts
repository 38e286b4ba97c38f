import { expect, test } from "vitest";
import { z } from "zod";
import { memoryWorld } from "../testing/index.ts";
import { decodeDocument, upgradesWithin } from "./document-format.ts";
import { SharedDocument } from "./shared-document.ts";

/** Version 1 had `word`, and version 2 had `words` without `count`. */
const format = {
  name: "list",
  version: 3,
  schema: z.strictObject({ words: z.array(z.string()), count: z.int() }),
  upgrades: {
    1: ({ word }) => ({ words: [word.toString()] }),
    2: ({ words }) => ({ words, count: words.length }),
  },
};

const decode = (document, inFormat = format) => decodeDocument(inFormat, "key", JSON.stringify(document));

function refusalOf(document, inFormat = format) {
  try {
    return decode(document, inFormat);
  } catch (error) {
    expect(error.message).not.toContain("MARKER");
    return error.code;
  }
}

test.each([
  { format_version: 1, word: "a" },
  { format_version: 2, words: ["a"] },
  { format_version: 3, words: ["a"], count: 1 },
])("version $format_version takes each later step, in order", (document) => {
  expect(decode(document)).toEqual({ words: ["a"], count: 1 });
});

test.each([0, 4, 1.5, -1])("version %d, which has no upgrade, is unknown", (version) => {
  expect(refusalOf({ format_version: version, words: ["MARKER"], count: 1 })).toBe("unknown_format");
});

test("content that an upgrade throws on, or that is not valid after it, is corrupt", () => {
  expect(refusalOf({ format_version: 1, other: "MARKER" })).toBe("corrupt");
  expect(refusalOf({ format_version: 2, words: "MARKER" })).toBe("corrupt");
});

test("a missing step is refused, and not skipped", () => {
  const withoutStep = { ...format, upgrades: { 1: () => ({ words: [], count: 0 }) } };
  expect(refusalOf({ format_version: 1, word: "MARKER" }, withoutStep)).toBe("corrupt");
});

test("upgrades reach content two fields deep, and leave the fields around it", () => {
  const nested = {
    ...format,
    schema: z.object({ id: z.int(), outer: z.object({ head: z.int(), inner: format.schema }) }),
    upgrades: upgradesWithin("outer", upgradesWithin("inner", format.upgrades)),
  };
  expect(decode({ format_version: 1, id: 7, outer: { head: 8, inner: { word: "a" } } }, nested)).toEqual({
    id: 7,
    outer: { head: 8, inner: { words: ["a"], count: 1 } },
  });
  expect(refusalOf({ format_version: 1, id: 7, outer: null }, nested)).toBe("corrupt");
  expect(upgradesWithin("outer", undefined)).toEqual({});
});

test("a shared document is stored in the new version at its next change, and then stops the old release", async () => {
  const world = memoryWorld();
  const open = (inFormat, initial) =>
    new SharedDocument({ storage: world.backend(), key: "list", format: inFormat, initial: () => initial });
  const old = open({ name: "list", version: 1, schema: z.object({ word: z.string() }) }, { word: "" });
  const current = open(format, { words: [], count: 0 });
  const stored = async () => JSON.parse((await world.state.get("list")).value);
  await old.update((draft) => (draft.word = "a"));

  expect(await current.read()).toEqual({ words: ["a"], count: 1 });
  await current.update(() => {});
  expect(await stored()).toMatchObject({ format_version: 1, revision: 1 });

  await current.update((draft) => (draft.count = draft.words.push("b")));
  await expect(old.update((draft) => (draft.word = "c"))).rejects.toMatchObject({ code: "unknown_format" });
  expect(await stored()).toMatchObject({ format_version: 3, revision: 2, content: { words: ["a", "b"], count: 2 } });
});
