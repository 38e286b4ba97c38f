import { readFileSync } from "node:fs";
import {
  AgentDelivery,
  agentInboxTopic,
  decodeJson,
  parse,
  routerDeadLetterTopic,
} from "@drasi-agent-router/contracts";
import { eventRoute, wrapPackedEvent } from "@drasi-agent-router/reaction";
import { manualClock, memoryWorld, recordingLogger } from "@drasi-agent-router/runtime/testing";
import { CloudEvent } from "cloudevents";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { fuzzing } from "../../../tests/support/fuzz.ts";
import * as api from "./public.ts";

const routerId = "drasi-system/router";
const agent = (agent_name) => ({ namespace: "apps", app_id: "depot", agent_name });
const inbox = (name) => agentInboxTopic(routerId, agent(name));
const marker = "PRIVATE-ROW";
const row = `{"note":"${marker}"}`;

function change({ queryId = "q", sequence = 7, added = row, updated = "", deleted = "" } = {}) {
  const json = `{"kind":"change","queryId":${JSON.stringify(queryId)},"sequence":${sequence},"sourceTimeMs":5,"addedResults":[${added}],"updatedResults":[${updated}],"deletedResults":[${deleted}]}`;
  return wrapPackedEvent({ id: "e", queryId, json });
}

async function setUp({ queryIds = ["q", "r"], start = true } = {}) {
  const clock = manualClock();
  const world = memoryWorld({ clock });
  const [backend, log] = [world.backend(), recordingLogger()];
  const queries = Object.fromEntries(queryIds.map((id) => [id, { title: "T", description: "D" }]));
  const router = api.createRouter({ routerId, backend, queries, log });
  if (start) await router.start();
  const http = async (method, url, body) => {
    const response = await backend.request({ method, url, body });
    return { status: response.status, body: JSON.parse(response.body) };
  };
  return {
    clock,
    world,
    log,
    router,
    http,
    send: async (body, queryId = "q") => {
      const response = await http("POST", eventRoute(queryId), body);
      expect(response.status).toBe(200);
      return response.body.status;
    },
    subscribe: async (name, operations = ["i", "u", "d"], fields = {}) => {
      const request = { query_id: "q", operations, subscriber: agent(name), subscription_incarnation: "1", ...fields };
      expect(await router.callTool("subscribe", request)).toMatchObject({ isError: false });
    },
    eventIds: (name) => world.messages(inbox(name)).map((text) => JSON.parse(text).data.eventId),
  };
}

const failing = (isHit) => (call, proceed) => (isHit(call) ? Promise.reject(new Error(call.value)) : proceed());

describe("deliveries", () => {
  test("the sample events reach the inboxes whose rules ask for them, and sequence 12 is dropped", async () => {
    const { world, send, subscribe, eventIds } = await setUp({
      queryIds: ["late-parcels", "late-by-depot", "idle-vans"],
    });
    await subscribe("A", ["d", "i", "u"], { query_id: "late-parcels" });
    await subscribe("B", ["d"], { query_id: "late-parcels" });
    await subscribe("B", ["u"], { query_id: "late-by-depot" });
    const dropped = [];
    const samples = readFileSync(new URL("../../../samples/drasi-events.jsonl", import.meta.url), "utf8");
    for (const json of samples.trim().split("\n")) {
      const { queryId, sequence } = JSON.parse(json);
      const status = await send(wrapPackedEvent({ id: "e", queryId, json }), queryId);
      if (status !== "SUCCESS") dropped.push([sequence, status]);
    }
    expect(dropped).toEqual([[12, "DROP"]]);
    expect(eventIds("A")).toEqual(
      ["2:i:0", "6:i:0", "7:i:0", "7:u:0", "7:d:0"].map((id) => `drasi:v1:late-parcels:${id}`),
    );
    expect(eventIds("B")).toEqual(
      ["parcels:7:d:0", "by-depot:11:u:0", "by-depot:13:u:0", "by-depot:13:u:1"].map((id) => `drasi:v1:late-${id}`),
    );
    expect(world.messages(inbox("A"))[1]).toContain('"parcelId":9007199254740993,"weightKg":25.0}');
  });

  test("whatever the names and rows, a spliced delivery is a CloudEvent that passes parse", async () => {
    const name = fc.oneof(fc.string({ unit: "binary", minLength: 1 }), fc.constantFrom('a"b\\', "it's (100%)/*", "$&"));
    const rows = fc.dictionary(fc.string(), fc.jsonValue({ maxDepth: 2 })).map((value) => JSON.stringify(value));
    const sequences = fc.bigInt(0n, 2n ** 64n - 1n);
    const property = fc.asyncProperty(
      name,
      name,
      rows,
      rows,
      sequences,
      async (queryId, text, before, after, sequence) => {
        const { clock, world, send, subscribe } = await setUp({ queryIds: [queryId] });
        await subscribe(text, ["u"], { query_id: queryId, subscription_incarnation: text });
        await send(change({ queryId, sequence, updated: `{"before":${before},"after":${after}}` }), queryId);
        const [message, ...others] = world.messages(inbox(text));
        const envelope = JSON.parse(message);
        expect(new CloudEvent(envelope).validate()).toBe(true);
        expect([others, envelope.topic, envelope.pubsubname]).toEqual([[], inbox(text), "memory"]);
        expect(parse(AgentDelivery, decodeJson(message).data)).toMatchObject({
          routerId,
          subscriptionIncarnation: text,
          event: {
            op: "u",
            seq: decodeJson(`${sequence}`),
            ts_ms: clock.now(),
            payload: { source: { queryId, ts_ms: 5 } },
          },
        });
        expect(message).toContain(`"before":${before},"after":${after}}`);
      },
    );
    await fc.assert(property, fuzzing(50));
  });

  test("the deepest row that is taken in can be read by a consumer", async () => {
    const { world, send, subscribe } = await setUp();
    await subscribe("A");
    await send(change({ added: `${'{"a":'.repeat(128)}1${"}".repeat(128)}` }));
    expect(parse(AgentDelivery, decodeJson(world.messages(inbox("A"))[0]).data).eventId).toBe("drasi:v1:q:7:i:0");
  });

  test("a CloudEvent id differs by inbox and by row, and on a retry too", async () => {
    const { clock, world, send, subscribe } = await setUp();
    await Promise.all([subscribe("A"), subscribe("B")]);
    const ids = () => ["A", "B"].flatMap((name) => world.messages(inbox(name)).map((text) => JSON.parse(text).id));
    await send(change({ added: "{},{}", deleted: "{}" }));
    await clock.advance(1_000);
    await send(change({ added: "{},{}", deleted: "{}" }).replace('"id":"e"', '"id":"f"'));
    expect([ids().length, new Set(ids()).size]).toEqual([12, 12]);
  });

  test("trace context is passed on", async () => {
    const { world, send, subscribe } = await setUp();
    await subscribe("A");
    const traceparent = `00-${"a".repeat(32)}-${"b".repeat(16)}-01`;
    await send(`{"traceparent":"${traceparent}","tracestate":"a=\\"",${change().slice(1)}`);
    const envelope = JSON.parse(world.messages(inbox("A"))[0]);
    expect(envelope).toMatchObject({ traceid: traceparent, traceparent, tracestate: 'a="' });
  });

  test("an event of many calls' worth of rows arrives whole", async () => {
    const { world, send, subscribe, eventIds } = await setUp();
    await Promise.all([subscribe("A"), subscribe("B")]);
    const positions = Array.from({ length: 4_200 }, (_, n) => n);
    expect(await send(change({ added: positions.map((n) => `{"n":${n}}`).join() }))).toBe("SUCCESS");
    expect(eventIds("A")).toEqual(positions.map((n) => `drasi:v1:q:7:i:${n}`));
    expect(world.messages(inbox("B")).map((text) => JSON.parse(text).data.event.payload.after.n)).toEqual(positions);
  });

  test("events that overlap keep their order in an inbox, and stop() waits for them", async () => {
    const { clock, world, router, send, subscribe, eventIds } = await setUp();
    await subscribe("A");
    world.intercept(async (call, proceed) => {
      if (call.value?.includes(":q:1:")) await new Promise((resolve) => clock.setTimer(500, resolve));
      return proceed();
    });
    const sent = Promise.all([send(change({ sequence: 1 })), send(change({ sequence: 2 }))]);
    await clock.until(router.stop());
    expect(eventIds("A")).toEqual(["drasi:v1:q:1:i:0", "drasi:v1:q:2:i:0"]);
    expect(await sent).toEqual(["SUCCESS", "SUCCESS"]);
  });
});

describe("outcomes", () => {
  test("SUCCESS when no rule selects a change, and for a control event", async () => {
    const { send, subscribe, eventIds } = await setUp();
    await subscribe("A", ["d"]);
    await subscribe("A", ["i"], { query_id: "r" });
    expect(await send(change())).toBe("SUCCESS");
    expect(await send(change().replace('"change"', '"control","controlSignal":{"kind":"running"}'))).toBe("SUCCESS");
    expect(eventIds("A")).toEqual([]);
  });

  test("RETRY, and not ready, before the start and after the stop", async () => {
    const { router, http, send } = await setUp({ start: false });
    const state = async () => [await send(change()), await http("GET", "/readyz")];
    const notReady = ["RETRY", { status: 503, body: { status: "not_ready" } }];
    expect(await state()).toEqual(notReady);
    expect(
      (await router.callTool("unsubscribe", { query_id: "q", subscriber: agent("A"), subscription_incarnation: "1" }))
        .content[0].text,
    ).toContain("state_unavailable");
    await router.start();
    expect(await state()).toEqual(["SUCCESS", { status: 200, body: { status: "ready" } }]);
    await router.stop();
    expect(await state()).toEqual(notReady);
  });

  test.each([
    ["not_json", change({ added: `{"note":${marker}}` })],
    ["not_cloud_event", row],
    ["wrong_topic", change().replace("q-results", marker)],
    ["wrong_query", change().replace('"queryId":"q"', `"queryId":"${marker}"`)],
    ["unknown_query", change({ queryId: marker }), marker],
    ["unknown_kind", change().replace('"change"', `"${marker}"`)],
    ["malformed_event", change({ sequence: row })],
    ["malformed_row", change({ deleted: "null" })],
    ["malformed_row", change({ deleted: `"${marker}"` })],
    ["null_before", change({ updated: `{"before":null,"after":${row}}` })],
    ["too_deep", change({ added: `${`{"${marker}":`.repeat(129)}1${"}".repeat(129)}` })],
    ["too_many_rows", change({ deleted: Array(500_000).fill("{}").join() })],
    ["too_large", change().padEnd(32 * 1024 * 1024 + 1)],
  ])(
    "DROP for %s, with or without a subscriber: nothing is published, and no row is logged",
    async (reason, body, queryId) => {
      const { log, send, subscribe, eventIds } = await setUp();
      expect(await send(body, queryId)).toBe("DROP");
      await subscribe("A");
      expect(await send(body, queryId)).toBe("DROP");
      expect(eventIds("A")).toEqual([]);
      expect(log.lines.at(-1)).toMatchObject({ level: "warn", fields: { reason } });
      expect(JSON.stringify(log.lines)).not.toContain(marker);
      expect(await send(change())).toBe("SUCCESS");
    },
  );

  test("events come from the query's topic, and a dropped one goes to the router's dead-letter topic", async () => {
    const { clock, world, subscribe, eventIds } = await setUp();
    await subscribe("A");
    for (const body of ["not JSON", change()]) await world.publisher.publish("q-results", body, { timeoutMs: 1_000 });
    await clock.until(() => eventIds("A").length === 1);
    expect(world.messages(routerDeadLetterTopic(routerId))).toEqual(["not JSON"]);
  });

  test("when the store fails, routing goes on and changes to rules fail", async () => {
    const { world, http, send, subscribe, eventIds } = await setUp();
    await subscribe("A");
    world.intercept(failing((call) => call.kind !== "publish"));
    const removal = await http("POST", "/admin/subscribers/remove-rules", JSON.stringify({ subscriber: agent("A") }));
    expect(removal).toMatchObject({ status: 503, body: { code: "state_unavailable" } });
    expect([await send(change()), eventIds("A")]).toEqual(["SUCCESS", ["drasi:v1:q:7:i:0"]]);
  });
});

describe("admin routes", () => {
  test("rules are listed in order, filtered and removed", async () => {
    const { http, subscribe } = await setUp();
    await subscribe("A", ["u", "i"], { query_id: "r" });
    for (const name of ["😀", "a", "\uff21", "A"]) await subscribe(name);
    const names = async (filter = "") =>
      (await http("GET", `/admin/rules${filter}`)).body.rules.map((rule) => rule.query_id + rule.subscriber.agent_name);
    expect(await names()).toEqual(["qA", "qa", "q\uff21", "q😀", "rA"]);
    expect(await names("?namespace=apps&app_id=depot&agent_name=A")).toEqual(["qA", "rA"]);
    expect((await http("GET", "/admin/rules?query_id=r")).body).toEqual({
      router_id: routerId,
      view: "routing_snapshot",
      rules: [
        {
          query_id: "r",
          operations: ["i", "u"],
          subscriber: agent("A"),
          subscription_incarnation: "1",
          topic_name: inbox("A"),
        },
      ],
    });
    const post = async (path, body) => (await http("POST", `/admin/${path}`, JSON.stringify(body))).body;
    expect(await post("rules/remove", { query_id: "q", subscriber: agent("a") })).toEqual({ removed: true });
    expect(await post("rules/remove", { query_id: "q", subscriber: agent("a") })).toEqual({ removed: false });
    expect(await post("subscribers/remove-rules", { subscriber: agent("A") })).toEqual({ removed_count: 2 });
    expect(await names()).toEqual(["q\uff21", "q😀"]);
  });

  test.each([
    ...[
      "limit=1",
      "namespace=apps",
      "query_id=",
      "query_id=q&query_id=r",
      "query_id=%ff",
      "namespace=a/b&app_id=c&agent_name=d",
    ].map((filter) => ["GET", `/admin/rules?${filter}`, undefined]),
    ...["", "null", row, marker, JSON.stringify({ query_id: 1, subscriber: agent("A") })].map((body) => [
      "POST",
      "/admin/rules/remove",
      body,
    ]),
    ["POST", "/admin/subscribers/remove-rules", JSON.stringify({ subscriber: { ...agent("A"), [marker]: 1 } })],
  ])("%s %s %s is 422, and echoes nothing", async (method, url, body) => {
    const response = await (await setUp()).http(method, url, body);
    expect(response).toEqual({
      status: 422,
      body: { code: "invalid_arguments", message: expect.not.stringContaining(marker) },
    });
  });
});
