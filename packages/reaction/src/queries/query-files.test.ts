import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { readQueryFiles } from "./query-files.ts";

const schema = z.object({ title: z.string().optional(), skipBootstrap: z.boolean().optional() });

function folderWith(content) {
  const folder = mkdtempSync(join(tmpdir(), "queries-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  if (content !== undefined) writeFileSync(join(folder, "vans"), content);
  return folder;
}

test("reads a ConfigMap volume, taking each whole name as the ID", () => {
  const folder = folderWith();
  mkdirSync(join(folder, "..2026_01_01"));
  writeFileSync(join(folder, "..2026_01_01", "vans.v2"), "title: Vans");
  symlinkSync("..2026_01_01", join(folder, "..data"));
  symlinkSync("..data/vans.v2", join(folder, "vans.v2"));
  writeFileSync(join(folder, ".DS_Store"), "\0");
  writeFileSync(join(folder, "empty"), "");
  mkdirSync(join(folder, "old"));
  expect([...readQueryFiles(folder, schema)]).toEqual([
    ["empty", {}],
    ["vans.v2", { title: "Vans" }],
  ]);
});

test.each([
  "\ufefftitle: Vans\r\n\r\nskipBootstrap: true\r\n",
  "title: Vans\rskipBootstrap: true\r",
  '{\n\t"title": "Vans",\n\t"skipBootstrap": true\n}',
  "---\n# Vans\nTitle: Vans  \nSKIPBOOTSTRAP: True",
])("reads %j like a clean file", (content) => {
  expect(readQueryFiles(folderWith(content), schema).get("vans")).toEqual({ title: "Vans", skipBootstrap: true });
});

test.each([
  ["titel: Vans", /unknown setting, "titel"/],
  ["title: a\nTitle: b", /sets title twice/],
  ["title: a\ntitle: b", /not valid YAML.*line 2/],
  ["title: Vans: idle", /not valid YAML.*needs quotes/],
  ["```yaml\ntitle: Vans\n```", /Markdown fence/],
  ["title:\u00a0Vans\nskipBootstrap: true", /no-break space/],
  ["title: *vans", /not valid YAML/],
  ["title:Vans", /a space after the colon/],
  ["title: 7", /not valid: title/],
  [Buffer.from("title: Vans", "utf16le"), /Save it as UTF-8/],
  [Buffer.from("title: Café", "latin1"), /Save it as UTF-8/],
])("names the file and the cause (case %#)", (content, cause) => {
  const read = () => readQueryFiles(folderWith(content), schema);
  expect(read).toThrow(cause);
  expect(read).toThrow(/^The query file ".*vans"/);
});

test("takes a file of 1 MiB, and no more", () => {
  expect(readQueryFiles(folderWith("#".repeat(1024 * 1024)), schema).size).toBe(1);
  expect(() => readQueryFiles(folderWith("#".repeat(1024 * 1024 + 1)), schema)).toThrow(/over 1048576 bytes/);
});

test("names a missing folder", () => {
  expect(() => readQueryFiles(join(folderWith(), "gone"), schema)).toThrow(/query folder ".*gone" does not exist/);
});
