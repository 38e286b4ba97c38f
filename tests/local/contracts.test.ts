import * as contracts from "@drasi-agent-router/contracts";
import { Ajv2020 } from "ajv/dist/2020.js";
import { describe, expect, test } from "vitest";
import { faultOf, messageCases, modelNamed, nameCases, schemaAccepts } from "../support/contract-fixtures.ts";

const { AgentDelivery, decodeJson, encodeJson, parse, toWire } = contracts;
const subscriber = { namespace: "depots", app_id: "dispatch", agent_name: "A" };
const catalog = { protocol_version: 1, router_id: "depots/router", queries: [] };
const delivery = (after: string, seq = "7") =>
  `{"schemaVersion":1,"routerId":"a/b","subscriptionIncarnation":"7c","eventId":"drasi:v1:q:${seq}:i:0",` +
  `"event":{"op":"i","seq":${seq},"ts_ms":0,"payload":{"source":{"queryId":"q","ts_ms":0},"after":${after}}}}`;

describe("fixtures", () => {
  const standalone = new Ajv2020({ strictTypes: false });

  test.each(messageCases)("$model: $why", ({ model, message, fault }) => {
    const text = encodeJson(message);
    const found = faultOf(model, text);
    expect([found?.path, found?.rule]).toEqual([fault?.path, fault?.rule]);
    const fitsSchema = fault === undefined || fault.beyondSchema === true;
    expect(schemaAccepts(model, text)).toBe(fitsSchema);
    expect(standalone.validate(contracts.resolvedSchema(model as "Query"), JSON.parse(text))).toBe(fitsSchema);
    if (fault) expect(() => toWire(modelNamed(model), message)).toThrow(found);
    else expect(faultOf(model, encodeJson(toWire(modelNamed(model), message)))).toBeUndefined();
  });

  test.each(nameCases.topics)("topics: $why", ({ routerId, subscriber, ...topics }) => {
    expect(contracts.agentInboxTopic(routerId, subscriber)).toBe(topics.inbox);
    expect(contracts.agentDeadLetterTopic(routerId, subscriber)).toBe(topics.agentDeadLetters);
    expect(contracts.routerDeadLetterTopic(routerId)).toBe(topics.routerDeadLetters);
  });

  test.each(nameCases.eventIds)("event IDs: $why", ({ queryId, sequence, op, position, eventId }) => {
    expect(contracts.rowEventId(queryId, sequence, op, position)).toBe(eventId);
  });
});

test.each([
  ["/routerId", () => contracts.routerDeadLetterTopic("depots")],
  ["/routerId", () => contracts.agentInboxTopic("depots/router\n", subscriber)],
  ["/subscriber/agent_name", () => contracts.agentInboxTopic("a/b", { ...subscriber, agent_name: "\ud800" })],
  ["/queryId", () => contracts.rowEventId("\ud800", 1, "i", 0)],
  ["/sequence", () => contracts.rowEventId("q", 2 ** 53, "i", 0)],
  ["/op", () => contracts.rowEventId("q", 1, "x" as "i", 0)],
  ["/position", () => contracts.rowEventId("q", 1, "i", -1)],
  ["/expectedRouterId", () => contracts.parseCatalog(catalog, "router")],
])("a bad argument is refused at %s", (path, call) => {
  expect(call).toThrow(expect.objectContaining({ code: "invalid_message", path }));
});

test("a catalog must come from the configured router", () => {
  expect(contracts.parseCatalog(catalog, "depots/router")).toEqual(catalog);
  expect(() => contracts.parseCatalog(catalog, "depots/other")).toThrow(
    expect.objectContaining({ code: "wrong_router" }),
  );
});

test("rows come through parse and toWire as they were written", () => {
  const text = delivery('{"__proto__":{"a":25.0},"id":9007199254740993}', "18446744073709551617");
  expect(encodeJson(toWire(AgentDelivery, parse(AgentDelivery, decodeJson(text))))).toBe(text);
});

test("a sequence is a number whenever that is exact", () => {
  const read = (ts_ms: unknown) => parse(contracts.ChangeSource, { queryId: "q", ts_ms }).ts_ms;
  expect([7n, decodeJson("-0"), 2n ** 53n - 1n, 2n ** 53n].map(read)).toEqual([7, 0, 2 ** 53 - 1, 2n ** 53n]);
});

test("toWire leaves out an unset field, and refuses a row that is not JSON", () => {
  const query = { query_id: "q", title: "T", description: "D" };
  expect(toWire(contracts.Query, { ...query, usage: undefined })).toStrictEqual(query);
  const payload = { source: { queryId: "q", ts_ms: 0 }, after: { kg: Number.NaN } };
  expect(() => toWire(contracts.InsertPayload, payload)).toThrow(expect.objectContaining({ code: "invalid_json" }));
});

test("a long name is judged like a short one", () => {
  const name = "語".repeat(20_000_000);
  expect(parse(contracts.RouterId, `${name}/a`)).toHaveLength(name.length + 2);
  expect(() => parse(contracts.RouterId, name)).toThrow(contracts.ContractError);
});

test("no error repeats a value or an undeclared field's name", () => {
  const valid = delivery("{}");
  const texts = [...valid.matchAll(/"[^"]*"|\d+|\{\}/g)].flatMap(({ 0: token, index }) =>
    ['"MARKER"', '{"MARKER":"MARKER"}', "MARKER"].map(
      (marker) => valid.slice(0, index) + marker + valid.slice(index + token.length),
    ),
  );
  texts.push(valid.replace("{", '{"MARKER":1,'));
  const faults = texts.flatMap((text) => faultOf("AgentDelivery", text) ?? []);
  expect(faults.length).toBeGreaterThan(50);
  for (const fault of faults) expect(JSON.stringify(fault, Object.getOwnPropertyNames(fault))).not.toContain("MARKER");
});

test("a resolved schema refers to nothing", () => {
  expect(JSON.stringify(contracts.resolvedSchema("AgentDelivery"))).not.toMatch(/\$ref|\$id/);
});
