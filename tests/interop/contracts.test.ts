import { readFileSync } from "node:fs";
import { join } from "node:path";
import * as contracts from "@drasi-agent-router/contracts";
import fc from "fast-check";
import { beforeAll, describe, expect, test } from "vitest";
import { faultOf, messageCases, nameCases, schemaAccepts } from "../support/contract-fixtures.ts";
import { pythonParse, pythonPath, runPython } from "../support/python.ts";

const { decodeJson, encodeJson } = contracts;
const models = [...new Set(messageCases.map(({ model }) => model))];
const casesOf = (name: string) => messageCases.filter(({ model }) => model === name);
const accepts = (model: string, text: string) => faultOf(model, text) === undefined;

beforeAll(() => pythonPath());

test.each(models)("Python judges our %s fixtures as they say", async (model) => {
  const cases = casesOf(model);
  const verdicts = await pythonParse(
    model,
    cases.map(({ message }) => encodeJson(message)),
  );
  expect(cases.map(({ why }, index) => [why, verdicts[index]])).toEqual(cases.map(({ why, fault }) => [why, !fault]));
});

describe("the Python package's own fixtures", () => {
  let folder: string;
  const read = (name: string) => decodeJson(readFileSync(join(folder, `fixtures/${name}.json`), "utf8")) as never;
  beforeAll(async () => {
    folder = (await runPython("import drasi_agent_router_contracts as c; print(c.__path__[0])")).trim();
  });

  test("messages", () => {
    const cases: { name: string; model: string; valid: boolean; schema_valid?: boolean; message: unknown }[] =
      read("messages");
    expect(cases).toHaveLength(34);
    for (const { name, model, valid, schema_valid = valid, message } of cases) {
      const text = encodeJson(message);
      expect([accepts(model, text), schemaAccepts(model, text)], name).toEqual([valid, schema_valid]);
    }
  });

  test("identities", () => {
    const { topics, rows }: Record<"topics" | "rows", Record<string, never>[]> = read("identities");
    expect([topics.length, rows.length]).toEqual([4, 5]);
    for (const { router_id, subscriber, inbox, agent_dlt, router_dlt } of topics) {
      expect(topicsOf(router_id!, subscriber!)).toEqual([inbox, agent_dlt, router_dlt]);
    }
    for (const { query_id, sequence, operation, position, id } of rows) {
      expect(contracts.rowEventId(query_id!, sequence!, operation!, position!)).toBe(id);
    }
  });

  test("tool errors and routed rows", () => {
    const errors: { result: { content: [{ text: string }] } }[] = read("mcp-errors");
    expect(errors.map(({ result }) => accepts("ToolError", result.content[0].text))).toEqual([true, true, true]);
    const { router_id, rows }: { router_id: string; rows: object[] } = read("routing");
    const envelope = { schemaVersion: 1, routerId: router_id, subscriptionIncarnation: "7c" };
    const verdicts = rows.map((row) => accepts("AgentDelivery", encodeJson({ ...envelope, ...row })));
    expect(verdicts).toEqual([true, true, true, true]);
  });
});

const oddNumbers = "0 -0 -0.0 1 1.0 1e0 10e-1 1.00000000000000000001 -1 7 7.0 0.5 1e+21 9007199254740993";
const oddCharacter = fc.constantFrom(
  ...Array.from("a/: \n\u001c\u0085\u00a0\u180e\u200b\ufeff!%é🚚"),
  "\ud800",
  "\udc00",
);
const oddValue = fc.oneof(
  fc.constantFrom(...oddNumbers.split(" ").map((text) => decodeJson(text)), 2n ** 64n),
  fc.constantFrom(null, true, false, [], {}, "i", "u", "d", "created", "a/b", "1", ["i"], ["d", "d"]),
  fc.string({ unit: oddCharacter, maxLength: 3 }),
);
const edit = fc.record({
  place: fc.nat(),
  kind: fc.constantFrom("replace", "replace", "append", "append", "remove", "add", "repeat"),
  value: oddValue,
  suffix: oddCharacter,
  key: fc.constantFrom("__proto__", "constructor", "usage", "before", "after", "text"),
});

type Container = Record<string, unknown>;

function places(value: unknown): [parent: Container, key: string][] {
  if (typeof value !== "object" || value === null || value instanceof contracts.JsonNumber) return [];
  return Object.entries(value).flatMap(([key, child]) => [[value, key] as [Container, string], ...places(child)]);
}

/** Texts one or two edits away from a valid fixture, where validators are most likely to part ways. */
function nearlyValid(model: string): fc.Arbitrary<string> {
  const valid = casesOf(model).flatMap(({ message, fault }) => (fault ? [] : encodeJson({ message })));
  return fc.tuple(fc.constantFrom(...valid), fc.array(edit, { minLength: 1, maxLength: 2 })).map(([text, edits]) => {
    const root = decodeJson(text) as Container;
    for (const { place, kind, value, suffix, key: added } of edits) {
      const all = places(root);
      const [parent, key] = all[place % all.length]!;
      const fresh = decodeJson(encodeJson(value));
      if (kind === "append" && typeof parent[key] === "string") parent[key] += suffix;
      else if (kind === "remove" && Array.isArray(parent)) parent.splice(Number(key), 1);
      else if (kind === "remove" && parent !== root) delete parent[key];
      else if (kind === "repeat" && Array.isArray(parent)) parent.push(parent[Number(key)]);
      else if (kind !== "add" || Array.isArray(parent)) parent[key] = fresh;
      else Object.defineProperty(parent, added, { value: fresh, enumerable: true, writable: true, configurable: true });
    }
    return encodeJson(root.message);
  });
}

const checkSchemas = `
import json, sys
from importlib.resources import files
from jsonschema import Draft202012Validator
from referencing import Registry, Resource

name, texts, ours = json.load(sys.stdin)
theirs = [json.loads(file.read_text()) for file in files("drasi_agent_router_contracts").joinpath("schemas").iterdir()]

def verdicts(schemas):
    registry = [Resource.from_contents(schema) for schema in schemas] @ Registry()
    validator = Draft202012Validator({"$ref": name + ".json"}, registry=registry.crawl())
    return [validator.is_valid(json.loads(text)) for text in texts]

print(json.dumps([verdicts(theirs), verdicts(ours)]))
`;

test.each(models)("generated %s documents get the same verdicts everywhere", async (model) => {
  const texts = [...new Set(fc.sample(nearlyValid(model), { seed: 3, numRuns: 1500 }))];
  const python = await pythonParse(model, texts);
  expect(new Set(python)).toEqual(new Set([true, false]));
  expect(texts.filter((text, index) => accepts(model, text) !== python[index])).toEqual([]);

  // Python's validator is run on its schemas and on ours, since a client in any language may be given ours.
  const input = JSON.stringify([model, texts, Object.values(contracts.schemas)]);
  for (const verdicts of JSON.parse(await runPython(checkSchemas, input))) {
    expect(texts.filter((text, index) => schemaAccepts(model, text) !== verdicts[index])).toEqual([]);
  }
});

test("whitespace is the same set of characters", async () => {
  const python = await runPython(
    `import json, re; print(json.dumps([c for c in range(0x110000) if re.match(r"[/\\s]", chr(c))]))`,
  );
  const refused = Array.from({ length: 0x110000 }, (_, code) => code).filter(
    (code) => code >> 11 !== 0xd800 >> 11 && !contracts.RouterId.safeParse(`a/${String.fromCodePoint(code)}`).success,
  );
  expect(refused).toEqual(JSON.parse(python));
});

test("repeated keys and very long integers get the same verdicts", async () => {
  const source = (fields: string) => `{"queryId":"q",${fields}}`;
  const texts = [
    '"ts_ms":-1,"ts_ms":1',
    '"ts_ms":1,"ts_ms":-1',
    `"ts_ms":${"9".repeat(4300)}`,
    `"ts_ms":${"9".repeat(4301)}`,
  ].map(source);
  expect(texts.map((text) => accepts("ChangeSource", text))).toEqual([true, false, true, false]);
  expect(await pythonParse("ChangeSource", texts)).toEqual([true, false, true, false]);
});

function topicsOf(routerId: string, subscriber: contracts.Subscriber): string[] {
  return [
    contracts.agentInboxTopic(routerId, subscriber),
    contracts.agentDeadLetterTopic(routerId, subscriber),
    contracts.routerDeadLetterTopic(routerId),
  ];
}

const makeNames = `
import json, sys
import drasi_agent_router_contracts as c

agents, rows = json.load(sys.stdin)
topics = [
    [c.agent_inbox_topic(r, c.Subscriber(**s)), c.agent_dead_letter_topic(r, c.Subscriber(**s)), c.router_dead_letter_topic(r)]
    for r, s in agents
]
print(json.dumps([topics, [c.row_event_id(*row) for row in rows]]))
`;

test("topics and event IDs are the same, for fixtures and generated names", async () => {
  const text = fc.oneof(fc.string({ unit: "binary", minLength: 1 }), fc.string({ minLength: 1, size: "medium" }));
  const part = text.filter((name) => contracts.RouterId.safeParse(`a/${name}`).success);
  const routerId = fc.tuple(part, part).map((parts) => parts.join("/"));
  const agent = fc.tuple(routerId, fc.record({ namespace: part, app_id: part, agent_name: text }));
  const row = fc.tuple(text, fc.bigInt(0n, 2n ** 70n), fc.constantFrom("i", "u", "d"), fc.nat());
  const agents = [
    ...nameCases.topics.map(({ routerId, subscriber }) => [routerId, subscriber] as const),
    ...fc.sample(agent, { seed: 3, numRuns: 300 }),
  ];
  const rows = [
    ...nameCases.eventIds.map(({ queryId, sequence, op, position }) => [queryId, sequence, op, position] as const),
    ...fc.sample(row, { seed: 3, numRuns: 300 }),
  ];
  expect(JSON.parse(await runPython(makeNames, encodeJson([agents, rows])))).toEqual([
    agents.map(([routerId, subscriber]) => topicsOf(routerId, subscriber)),
    rows.map(([queryId, sequence, op, position]) => contracts.rowEventId(queryId, sequence, op, position)),
  ]);
});
