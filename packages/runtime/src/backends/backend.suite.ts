import { describe, expect, onTestFinished, test, vi } from "vitest";
import type { Backend, ServiceSpec } from "../ports/backend.ts";
import { type HttpResponse, jsonResponse, type LocalRequest, type Route } from "../ports/http.ts";
import type { Disposition, Subscription } from "../ports/messaging.ts";

/** Gives a backend with an empty store and broker. No other topics are used. */
export type Open = (topics: readonly string[]) => Backend | Promise<Backend>;

export const soon = { timeout: 30_000, interval: 10 };
export const publishing = { timeoutMs: 10_000 };

export function cloudEvent(id: string, data = "{}"): string {
  return `{"specversion":"1.0","id":"${id}","source":"test","type":"test","data":${data}}`;
}

export function eventOfBytes(id: string, bytes: number): string {
  return cloudEvent(id, `"${"x".repeat(bytes - cloudEvent(id, '""').length)}"`);
}

/** A subscription that keeps what it is given. */
export function recorder(
  topic: string,
  more: Partial<Subscription> = {},
  decide: (count: number) => Disposition | Promise<Disposition> = () => "accept",
): Subscription & { seen: string[] } {
  const seen: string[] = [];
  const route = `/events/${encodeURIComponent(topic)}`;
  const handle: Subscription["handle"] = async ({ body }) => decide(seen.push(body.toString()));
  return { topic, route, bodyBytesMax: 100_000, handle, seen, ...more };
}

export function gate(): { opened: Promise<void>; open: () => void } {
  let open = (): void => {};
  const opened = new Promise<void>((resolve) => (open = resolve));
  return { opened, open };
}

/** Answers just enough of MCP for one tool call, with `result(params)`. */
export function mcpRoute(result: (params: unknown) => unknown): Route {
  return {
    method: "POST",
    path: "/mcp",
    async handle({ body }) {
      const { id, method, params } = JSON.parse(body.toString());
      if (id === undefined) return { status: 202, body: "" };
      const serverInfo = { name: "test", version: "1" };
      const greeting = { protocolVersion: "2025-03-26", capabilities: { tools: {} }, serverInfo };
      const answer = method === "initialize" ? greeting : { content: [], structuredContent: await result(params) };
      return jsonResponse(200, { jsonrpc: "2.0", id, result: answer });
    },
  };
}

export function closing(open: Open): (spec?: ServiceSpec) => Promise<Backend> {
  return async (spec) => {
    const backend = await open(spec?.subscriptions.map(({ topic }) => topic) ?? ["topic"]);
    onTestFinished(() => backend.close());
    if (spec) await backend.register(spec).start();
    return backend;
  };
}

export function backendSuite(open: Open, { refusesSpaces = false } = {}): void {
  describe("state", () => stateTests(closing(open)));
  describe("messaging", () => messagingTests(closing(open), refusesSpaces));
  describe("services", () => serviceTests(closing(open)));
}

function stateTests(open: ReturnType<typeof closing>): void {
  test("any key holds any ASCII string, with no service, until it is deleted", async () => {
    const { state } = await open();
    const ascii = String.fromCharCode(...Array.from({ length: 127 }, (_, index) => index + 1));
    const values = ["", ascii, '{"n":9007199254740993,"x":25.0}', '"quoted"', "null", "007", "x".repeat(2 ** 20)];
    const keys = ["a:b", "a/b", "a%2Fb", "a b", "a+b", "a?b#c", "größe"];
    for (const [index, key] of keys.entries()) await state.put(key, values[index], undefined);
    for (const [index, key] of keys.entries()) {
      expect((await state.get(key))?.value, key).toBe(values[index]);
      await state.delete(key);
      expect(await state.get(key), key).toBeUndefined();
      await state.delete(key);
    }
  });

  test("of many writers holding one version, or none, exactly one wins", async () => {
    const { state } = await open();
    const versions: (string | undefined)[] = [undefined];
    for (const round of ["create", "replace", "replace again"]) {
      const values = Array.from({ length: 8 }, (_, index) => `${round} ${index}`);
      const results = await Promise.allSettled(values.map((value) => state.put("key", value, versions.at(-1))));
      const stored = await state.get("key");
      expect(values.filter((_, index) => results[index].status === "fulfilled")).toEqual([stored?.value]);
      for (const stale of versions) await expect(state.put("key", "late", stale)).rejects.toThrow();
      versions.push(stored?.version);
    }
  });

  test("putting the same value changes the version, and the store still works after a close", async () => {
    const backend = await open();
    await backend.state.put("key", "same", undefined);
    const first = await backend.state.get("key");
    await backend.close();
    await backend.state.put("key", "same", first?.version);
    expect((await backend.state.get("key"))?.version).not.toBe(first?.version);
  });
}

function messagingTests(open: ReturnType<typeof closing>, refusesSpaces: boolean): void {
  test("messages wait for a first subscriber and arrive byte for byte, singly or together", async () => {
    const backend = await open();
    const row = '{"z":9007199254740993, "a":25.0,"text":"<é&\\u00e9\\n😀>"}';
    const [first, ...rest] = Array.from({ length: 200 }, (_, index) => cloudEvent(`${index}`, row));
    await backend.publisher.publish("topic", first, publishing);
    expect(await backend.publisher.publishAll("topic", rest, publishing)).toEqual([]);
    expect(await backend.publisher.publishAll("topic", [], publishing)).toEqual([]);
    const inbox = recorder("topic");
    await backend.register({ subscriptions: [inbox] }).start();
    await expect.poll(() => inbox.seen.toSorted(), soon).toEqual([first, ...rest].sort());
  });

  test("topics and routes may hold any characters, and be long", async () => {
    const topics = ["a+b", "a%20b", "a/b", "100%", "a?b#c", "größe-注文", "(it's)*!", "é".repeat(127)];
    if (!refusesSpaces) topics.push("a b");
    const subscriptions = topics.map((topic) => recorder(topic));
    const { publisher } = await open({ subscriptions });
    const eventsOf = (topic: string): string[] => ["1", "2", "3"].map((id) => cloudEvent(id, JSON.stringify(topic)));
    for (const topic of topics) {
      await publisher.publish(topic, eventsOf(topic)[0], publishing);
      await publisher.publishAll(topic, eventsOf(topic).slice(1), publishing);
    }
    await expect.poll(() => subscriptions.map(({ seen }) => seen.toSorted()), soon).toEqual(topics.map(eventsOf));
  });

  test("a retry and a throw are delivered again, and a rejection is dead-lettered unchanged", async () => {
    const steps = [() => "retry" as const, () => Promise.reject(new Error("failed")), () => "reject" as const];
    const inbox = recorder("topic", { deadLetterTopic: "dead" }, (count) => steps[count - 1]());
    const dead = recorder("dead");
    const { publisher } = await open({ subscriptions: [inbox, dead] });
    const event = cloudEvent("1", "9007199254740993");
    await publisher.publish("topic", event, publishing);
    await expect.poll(() => dead.seen, soon).toEqual([event]);
    expect(inbox.seen).toEqual([event, event, event]);
  });

  test("a message at the limit is handled, and longer ones are dead-lettered unseen", async () => {
    const onOversize = vi.fn();
    const inbox = recorder("topic", { deadLetterTopic: "dead", bodyBytesMax: 1000, onOversize });
    const dead = recorder("dead", { bodyBytesMax: 4_000_000 });
    const { publisher } = await open({ subscriptions: [inbox, dead] });
    for (const bytes of [1000, 1001, 3_000_000]) {
      await publisher.publish("topic", eventOfBytes(`${bytes}`, bytes), publishing);
    }
    await expect
      .poll(() => dead.seen.map(({ length }) => length).sort((a, b) => a - b), soon)
      .toEqual([1001, 3_000_000]);
    await expect.poll(() => inbox.seen.map(({ length }) => length), soon).toEqual([1000]);
    expect(onOversize).toHaveBeenCalledTimes(2);
  });
}

function serviceTests(open: ReturnType<typeof closing>): void {
  test("one start prepares every service once, and a failure belongs to its own service", async () => {
    const backend = await open();
    const prepare = vi.fn(() => backend.state.put("loaded", "yes", undefined));
    const first = backend.register({ subscriptions: [] });
    const second = backend.register({ subscriptions: [], prepare });
    const broken = backend.register({ subscriptions: [], prepare: () => Promise.reject(new Error("unreadable")) });
    await first.start();
    expect((await backend.state.get("loaded"))?.value).toBe("yes");
    await second.start();
    await expect(broken.start()).rejects.toThrow("unreadable");
    expect(prepare).toHaveBeenCalledOnce();
  });

  test("a topic or a route has one service, and a refused service takes nothing", async () => {
    const backend = await open();
    const register = (...subscriptions: Subscription[]) => backend.register({ subscriptions });
    register(recorder("a"));
    expect(() => register(recorder("a", { route: "/other" }))).toThrow('The topic "a" is already taken');
    expect(() => register(recorder("b"), recorder("c", { route: "/events/%61" }))).toThrow("POST /events/a");
    expect(() => register(recorder("b"))).not.toThrow();
  });

  test("stop waits for the message in flight, then drains while state works", async () => {
    const backend = await open();
    const order: string[] = [];
    const handling = gate();
    const inbox = recorder("topic", {}, () => handling.opened.then(() => (order.push("handled"), "accept")));
    const registration = backend.register({ subscriptions: [inbox] });
    await registration.start();
    await backend.publisher.publish("topic", cloudEvent("1"), publishing);
    await expect.poll(() => inbox.seen, soon).toHaveLength(1);
    const stopped = registration.stop(async () => {
      order.push("draining");
      await backend.state.put("drained", "yes", undefined);
    });
    await backend.state.get("anything");
    handling.open();
    await stopped;
    expect(order).toEqual(["handled", "draining"]);
    expect(backend.url).toBeUndefined();
    await expect(registration.start()).rejects.toMatchObject({ code: "stopped" });
  });

  test("messages stay in the broker while a service is unhealthy", async () => {
    let checks = 0;
    const checksAtDelivery: number[] = [];
    const inbox = recorder("topic", {}, () => (checksAtDelivery.push(checks), "accept"));
    const { publisher } = await open({ subscriptions: [inbox], isHealthy: () => ++checks > 2 });
    await publisher.publish("topic", cloudEvent("1"), publishing);
    await expect.poll(() => inbox.seen, soon).toHaveLength(1);
    expect(checksAtDelivery[0]).toBeGreaterThan(2);
  });
}

export async function requestOverHttp(backend: Backend, request: LocalRequest): Promise<HttpResponse> {
  const response = await fetch(backend.url + request.url, request as RequestInit);
  return { status: response.status, body: await response.text() };
}

/** For backends that can be sent a request. */
export function routeSuite(open: Open, send: typeof requestOverHttp): void {
  const answering = (path: string, more: Partial<Route> = {}): Route => ({
    method: "POST",
    path,
    handle: async ({ url, query, body }) => jsonResponse(200, [path, url, query.get("q"), body.length]),
    ...more,
  });
  const ask = async (backend: Backend, method: string, url: string, body?: string, headers = {}) => {
    const response = await send(backend, { method, url, body, headers });
    return [response.status, JSON.parse(response.body)];
  };

  test("routes: exact wins over prefix, bodies are raw and bounded, and a throw says nothing", async () => {
    const throwing = answering("/throws", { handle: () => Promise.reject(new Error("a private row")) });
    const routes = [answering("/a/*"), answering("/a/b*"), answering("/a/b", { bodyBytesMax: 4 }), throwing];
    const backend = await closing(open)({ subscriptions: [], routes });
    const json = { "content-type": "application/json" };
    expect(await ask(backend, "POST", "/a/b?q=%C3%A9", "{{{{", json)).toEqual([200, ["/a/b", "/a/b?q=%C3%A9", "é", 4]]);
    expect(await ask(backend, "POST", "/a/bc", "", json)).toEqual([200, ["/a/b*", "/a/bc", null, 0]]);
    expect(await ask(backend, "POST", "/a/%zz", "x".repeat(2 ** 20))).toEqual([200, ["/a/*", "/a/%zz", null, 2 ** 20]]);
    expect((await ask(backend, "POST", "/a/c", "x".repeat(2 ** 20 + 1)))[0]).toBe(413);
    expect((await ask(backend, "POST", "/a/b", "12345"))[0]).toBe(413);
    expect((await ask(backend, "GET", "/a/b"))[0]).toBe(405);
    expect((await ask(backend, "GET", "/b"))[0]).toBe(404);
    expect(await ask(backend, "POST", "/throws")).toEqual([500, { code: "internal", message: "The request failed." }]);
  });

  test("routes: a subscription answers RETRY before its service starts and after it stops", async () => {
    const backend = await closing(open)();
    let isHealthy = true;
    const registration = backend.register({ subscriptions: [recorder("t")], isHealthy: () => isHealthy });
    await backend.register({ subscriptions: [] }).start();
    const post = (headers = {}) => ask(backend, "POST", "/events/t", cloudEvent("1"), headers);
    expect(await post()).toEqual([200, { status: "RETRY" }]);
    await registration.start();
    expect(await post()).toEqual([200, { status: "SUCCESS" }]);
    expect(await post({ "Dapr-Caller-App-Id": "other" })).toEqual([200, { status: "DROP" }]);
    isHealthy = false;
    expect(await ask(backend, "GET", "/healthz")).toEqual([503, { status: "unhealthy" }]);
    await registration.stop();
    expect(await post()).toEqual([200, { status: "RETRY" }]);
    expect(await ask(backend, "GET", "/healthz")).toEqual([200, { status: "alive" }]);
  });
}
