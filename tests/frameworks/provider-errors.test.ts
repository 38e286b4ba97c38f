// What the frameworks that we adapt really throw, when their provider is a server of ours on the loopback address.
import { once } from "node:events";
import { createServer, get } from "node:http";
import { SimpleChatModel } from "@langchain/core/language_models/chat_models";
import { Agent as MastraAgent } from "@mastra/core/agent";
import { noopLogger } from "@mastra/core/logger";
import { Agent as OpenAIAgent, OpenAIResponsesModel, Runner, setTracingDisabled, tool } from "@openai/agents";
import { functionCall, ScriptedModel } from "@openai/agents/testing";
import { createGateway, generateText } from "ai";
import { createAgent as createLangChainAgent } from "langchain";
import OpenAI from "openai";
import { afterAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { providerFaultOf } from "../../packages/consumer/src/run/provider-errors.ts";
import { freePort } from "../support/index.ts";

vi.hoisted(() => {
  process.env.MASTRA_TELEMETRY_DISABLED = "1";
  process.env.OPENAI_AGENTS_DISABLE_TRACING = "1";
  for (const name of ["LANGSMITH", "LANGCHAIN"])
    process.env[`${name}_TRACING`] = process.env[`${name}_TRACING_V2`] = "false";
});
setTracingDisabled(true);

const realFetch = globalThis.fetch;
const otherHosts = [];
vi.stubGlobal("fetch", (input, init) => {
  const { hostname } = new URL(input.url ?? input);
  if (hostname === "127.0.0.1") return realFetch(input, init);
  otherHosts.push(hostname);
  return Promise.reject(new Error("A framework tried to use the network."));
});
afterAll(() => expect(otherHosts).toEqual([]));

const nowMs = Date.UTC(2026, 6, 17);
const faultOf = async (call) => providerFaultOf(await call.then(expect.unreachable, (error) => error), nowMs);

async function serve(listener) {
  const server = createServer((request, response) => request.resume().on("end", () => listener(response)));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

const answer =
  (status, headers = {}) =>
  (response) =>
    response
      .writeHead(status, { "content-type": "application/json", ...headers })
      .end(JSON.stringify({ error: { message: "No.", type: "error" } }));
const closedPort = async () => `http://127.0.0.1:${await freePort()}`;

const openai = (baseURL, options = {}) => new OpenAI({ baseURL, apiKey: "none", maxRetries: 0, ...options });
const chat = (client) => client.chat.completions.create({ model: "m", messages: [{ role: "user", content: "Hi." }] });
const generate = (baseURL, options) =>
  generateText({ model: createGateway({ baseURL, apiKey: "none" })("a/m"), prompt: "Hi.", ...options });

/** Calls the openai client through LangChain's `AsyncCaller`, as `@langchain/openai` does. */
class LangChainModel extends SimpleChatModel {
  constructor(url) {
    super({ maxRetries: 0 });
    this.url = url;
  }
  _llmType() {
    return "local";
  }
  bindTools() {
    return this;
  }
  _call() {
    return this.caller.call(() => chat(openai(this.url)));
  }
}

const frameworks = {
  "the AI SDK": (url) => generate(url, { maxRetries: 0 }),
  "the openai client": (url) => chat(openai(url)),
  "OpenAI Agents": (url) =>
    new Runner().run(new OpenAIAgent({ name: "a", model: new OpenAIResponsesModel(openai(url), "m") }), "Hi."),
  "a tool of OpenAI Agents": (url) => {
    const execute = () => chat(openai(url));
    const tools = [tool({ name: "ask", description: "Asks.", parameters: z.object({}), errorFunction: null, execute })];
    const model = new ScriptedModel([[functionCall("ask", {}, { callId: "c" })]]);
    return new Runner().run(new OpenAIAgent({ name: "a", model, tools }), "Hi.");
  },
  LangChain: (url) =>
    createLangChainAgent({ model: new LangChainModel(url) }).invoke({ messages: [{ role: "user", content: "Hi." }] }),
  Mastra: (url) => {
    const model = { id: "local/m", url, apiKey: "none" };
    const noRetries = { maxRetries: 0, errorProcessorDefaults: false };
    const agent = new MastraAgent({ id: "a", name: "a", instructions: "Answer.", model, ...noRetries });
    agent.__setLogger(noopLogger);
    return agent.generate("Hi.");
  },
  "fetch, with its response thrown": async (url) => {
    throw await fetch(url);
  },
  "fetch, with its response as a cause": async (url) => {
    throw new Error("The call failed.", { cause: await fetch(url) });
  },
};

describe.each(Object.entries(frameworks))("%s", (_, call) => {
  test.each([
    [429, {}, { kind: "rate_limited" }],
    [429, { "retry-after": "7" }, { kind: "rate_limited", retryAfterMs: 7_000 }],
    [429, { "retry-after": "1", "retry-after-ms": "250" }, { kind: "rate_limited", retryAfterMs: 250 }],
    [503, {}, { kind: "unavailable" }],
    [503, { "retry-after": "Fri, 17 Jul 2026 00:02:00 GMT" }, { kind: "unavailable", retryAfterMs: 120_000 }],
    [400, {}, undefined],
    [401, { "retry-after": "7" }, undefined],
  ])("an answer of %i with %j is %j", async (status, headers, expected) => {
    expect(await faultOf(call(await serve(answer(status, headers))))).toEqual(expected);
  });

  test("a refused connection is an outage", async () => {
    expect(await faultOf(call(await closedPort()))).toEqual({ kind: "unavailable" });
  });

  test("a reset connection is an outage", async () => {
    const url = await serve((response) => response.socket.resetAndDestroy());
    expect(await faultOf(call(url))).toEqual({ kind: "unavailable" });
  });
});

test.each([
  [[503, 429], { kind: "rate_limited", retryAfterMs: 1 }],
  [[429, 503], { kind: "unavailable", retryAfterMs: 1 }],
  [[429, 400], undefined],
])("after the AI SDK's own tries met %j, its RetryError is %j", async (statuses, expected) => {
  const left = [...statuses];
  const url = await serve((response) => answer(left.shift(), { "retry-after-ms": "1" })(response));
  const error = await generate(url, { maxRetries: 1 }).catch((thrown) => thrown);
  expect([error.name, providerFaultOf(error, nowMs)]).toEqual(["AI_RetryError", expected]);
});

test.each([
  ["fetch", (url) => fetch(url, { signal: AbortSignal.timeout(20) })],
  ["the openai client", (url) => chat(openai(url, { timeout: 20 }))],
  ["the AI SDK", (url) => generate(url, { maxRetries: 0, timeout: 20 })],
])("a server that never answers %s is an outage", async (_, call) => {
  expect(await faultOf(call(await serve(() => {})))).toEqual({ kind: "unavailable" });
});

test("a call that the handler itself aborted is not", async () => {
  const abort = new AbortController();
  expect(await faultOf(fetch(await serve(() => abort.abort()), { signal: abort.signal }))).toBeUndefined();
});

test("an answer that is cut off is an outage", async () => {
  const url = await serve((response) => response.write("{", () => response.destroy()));
  expect(await faultOf(fetch(url).then((response) => response.json()))).toEqual({ kind: "unavailable" });
});

test("node:http and Promise.any are understood too", async () => {
  const url = await closedPort();
  expect(await faultOf(once(get(url), "response"))).toEqual({ kind: "unavailable" });
  expect(await faultOf(Promise.any([Promise.reject(new TypeError()), fetch(url)]))).toEqual({ kind: "unavailable" });
});
