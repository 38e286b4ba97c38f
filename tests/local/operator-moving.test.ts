import { readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { served } from "../support/commands.ts";
import { testScope } from "../support/index.ts";
import { agent, inbox, routerId } from "../support/operated-router.ts";
import { range } from "../support/rig.ts";

const ruleOf = (name) => ({
  query_id: "q",
  operations: ["i"],
  subscriber: agent(name),
  subscription_incarnation: "1",
  topic_name: inbox(name),
});
const documentOf = (rules) => ({ format_version: 1, router_id: routerId, rules });
function saved(content) {
  const path = join(testScope().directory(), "saved.json");
  writeFileSync(path, content);
  return path;
}

test("a long file goes in pages, and a fault on its last page changes nothing", async () => {
  const r = await served();
  const rules = range(1_500, 1_000).map((n) => ruleOf(`A${n}`));
  const load = (list) => r.run(["import", saved(JSON.stringify(documentOf(list)))]);
  for (const last of [{ ...ruleOf("Z"), operations: [] }, rules[0]]) {
    expect(await load([...rules, last])).toMatchObject({ code: 2, stderr: expect.stringContaining("rules.1500") });
  }
  expect((await r.run("export")).json().rules).toEqual([]);
  expect(await load(rules)).toMatchObject({
    code: 0,
    stdout: "1500 created.\n",
    stderr: expect.stringMatching(/Imported \d+ of 1500/),
  });
  const output = join(testScope().directory(), "rules.json");
  await r.run(["export", "--output", output]);
  expect([JSON.parse(readFileSync(output, "utf8")), statSync(output).mode & 0o777]).toEqual([documentOf(rules), 0o600]);
  expect((await r.run(["export", "--output", output])).stderr).toContain("exists");
  expect((await load([{ ...rules[0], subscription_incarnation: "2" }])).code).toBe(1);
});

const pretty = JSON.stringify(documentOf([ruleOf("Zoë")]), null, 2);
test.each([
  ["a byte-order mark and CRLF", `\ufeff${pretty.replaceAll("\n", "\r\n")}\r\n\r\n`, 0, "1 created"],
  ["a store's JSON string", JSON.stringify(pretty), 0, "1 created"],
  [
    "a listing of rules",
    JSON.stringify({ router_id: routerId, view: "routing_snapshot", rules: [ruleOf("A")] }),
    0,
    "1 created",
  ],
  ["UTF-16", Buffer.from(`\ufeff${pretty}`, "utf16le"), 2, "Save it as UTF-8"],
  ["Latin-1", Buffer.from(pretty, "latin1"), 2, "Save it as UTF-8"],
  ["a comment", pretty.replace("\n", "\n// mine\n"), 2, "not JSON at line 2"],
  ["nothing", "\n", 2, "is empty"],
  ["a later format", pretty.replace(": 1", ": 2"), 2, "format_version"],
  ["an agent's document", '{"format_version":1,"scope":{},"intents":{}}', 2, "--agent-url"],
  ["other JSON", "[]", 2, "neither"],
])("a file with %s", async (_, content, code, said) => {
  const result = await (await served()).run(["import", saved(content)]);
  expect([result.code, result.stdout + result.stderr]).toEqual([code, expect.stringContaining(said)]);
});
