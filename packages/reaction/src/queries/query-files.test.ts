import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { readQueryFiles } from "./query-files.ts";

const schema = z.object({
  sql: z.string().optional(),
  title: z.string().optional(),
  skipBootstrap: z.boolean().optional(),
});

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

test.each([
  ["sql: SELECT id FROM t -- open ones\n  WHERE open", "hides the lines after it"],
  ['SQL: "SELECT id FROM t -- open ones\n  WHERE open"', "hides the lines after it"],
  ["sql: 'SELECT id FROM t -- it''s open\n  WHERE open'", "hides the lines after it"],
  ["sql: >-\r\n  SELECT id FROM t -- open ones\r\n  WHERE open\r\ntitle: T", "hides the lines after it"],
  ["sql: SELECT id, meta #>> '{a}' AS a FROM t", "drops the SQL after it"],
  ["sql: SELECT id FROM t WHERE meta\n  #> '{a}' IS NULL", "drops the SQL after it"],
  ["sql: SELECT id, meta #- '{a}' AS rest FROM t", "drops the SQL after it"],
  ["sql: SELECT id FROM t WHERE name = 'room #4'", "drops the SQL after it"],
  ["sql: SELECT id FROM t WHERE (flags # 4) > 0", "drops the SQL after it"],
  ["sql: SELECT id FROM t WHERE name = 'a: b'", "not valid YAML"],
])("%j is refused, since YAML would change the SQL", (content, cause) => {
  expect(() => readQueryFiles(folderWith(content), schema)).toThrow(new RegExp(`${cause}.*"sql: \\|"`));
});

test.each([
  ["sql: SELECT 'a' # it's all (for now\n#----\n", "SELECT 'a'"],
  ["sql: SELECT '--'\n  FROM t -- all\ntitle: T", "SELECT '--' FROM t -- all"],
  ["sql: >\n  SELECT 1 -- one\n\n  FROM t\n", "SELECT 1 -- one\nFROM t\n"],
  ["sql: |\n  SELECT a #> b -- one\n  FROM t\n", "SELECT a #> b -- one\nFROM t\n"],
  ['{\n"sql": "SELECT 1 -- one\\nFROM t"\n}', "SELECT 1 -- one\nFROM t"],
])("%j keeps its SQL", (content, sql) => {
  expect(readQueryFiles(folderWith(content), schema).get("vans").sql).toBe(sql);
});

test.each(["sql: |\nSELECT 1", "sql: |\n  SELECT 1\nFROM t\ntitle: T\n", "sql: |\n    SELECT 1\n  FROM t\n"])(
  "%j is told to indent",
  (content) => expect(() => readQueryFiles(folderWith(content), schema)).toThrow("Indent every line"),
);
