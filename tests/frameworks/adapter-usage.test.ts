import { AIMessage } from "@langchain/core/messages";
import { fakeModel } from "@langchain/core/testing";
import { Agent as MastraAgent } from "@mastra/core/agent";
import { Agent as OpenAIAgent, Runner, setTracingDisabled, Usage } from "@openai/agents";
import { assistantMessage, functionCall, modelResponse, ScriptedModel } from "@openai/agents/testing";
import { generateText, simulateReadableStream, stepCountIs, streamText } from "ai";
import { MockLanguageModelV3 } from "ai/test";
import * as aiSdk from "drasi-agent-router/adapters/ai-sdk";
import * as langChain from "drasi-agent-router/adapters/langchain";
import * as mastra from "drasi-agent-router/adapters/mastra";
import * as openAI from "drasi-agent-router/adapters/openai-agents";
import { createAgent as createLangChainAgent } from "langchain";
import { describe, expect, test, vi } from "vitest";

vi.hoisted(() => {
  process.env.MASTRA_TELEMETRY_DISABLED = "1";
  process.env.OPENAI_AGENTS_DISABLE_TRACING = "1";
  for (const name of ["LANGSMITH", "LANGCHAIN"])
    process.env[`${name}_TRACING`] = process.env[`${name}_TRACING_V2`] = "false";
});
setTracingDisabled(true);

const inputSchema = { type: "object", properties: {}, required: [], additionalProperties: false };
const tools = [{ name: "look", description: "Looks.", inputSchema, execute: async () => ({ ok: true }) }];
const counted = [
  { input: 1_000, output: 50, read: 0, written: 800 },
  { input: 1_200, output: 70, read: 800, written: 0 },
  { input: 1_301, output: 333, read: 800, written: 0 },
];
const prices = { inputPerMillion: 3, outputPerMillion: 15 };

/** In the AI SDK's terms, which Mastra shares. Each step but the last calls the tool. */
function modelV3(counts) {
  const steps = counts.map((each, n) => {
    const isLast = n === counts.length - 1;
    return {
      content: isLast ? [] : [{ type: "tool-call", toolCallId: `c${n}`, toolName: "look", input: "{}" }],
      warnings: [],
      finishReason: { unified: isLast ? "stop" : "tool-calls" },
      usage: {
        inputTokens: { total: each?.input, cacheRead: each?.read, cacheWrite: each?.written },
        outputTokens: { total: each?.output },
      },
    };
  });
  const streamOf = ({ content, ...end }) =>
    simulateReadableStream({ chunks: [...content, { type: "finish", ...end }] });
  return new MockLanguageModelV3({
    doGenerate: async () => steps.shift(),
    doStream: async () => ({ stream: streamOf(steps.shift()) }),
  });
}

const aiSdkCall = (counts) => ({
  model: modelV3(counts),
  prompt: "Go.",
  tools: aiSdk.toAiSdkTools(tools),
  stopWhen: stepCountIs(9),
});
const mastraAgent = (counts) =>
  new MastraAgent({
    id: "a",
    name: "A",
    instructions: "Look.",
    model: modelV3(counts),
    tools: mastra.toMastraTools(tools),
  });

function openAIAgent(counts, agentTools = openAI.toOpenAIAgentsTools(tools), input = {}) {
  const steps = counts.map((each, n) =>
    modelResponse({
      output: [
        n === counts.length - 1
          ? assistantMessage("Done.")
          : functionCall(agentTools[0].name, input, { callId: `c${n}` }),
      ],
      usage: new Usage(
        each && {
          inputTokens: each.input,
          outputTokens: each.output,
          inputTokensDetails: { cached_tokens: each.read, cache_write_tokens: each.written },
        },
      ),
    }),
  );
  return new OpenAIAgent({ name: "A", model: new ScriptedModel(steps), tools: agentTools });
}
const runner = new Runner({ tracingDisabled: true });

function langChainModel(counts) {
  const model = fakeModel();
  for (const [n, each] of counts.entries()) {
    const usage_metadata = each && {
      input_tokens: each.input,
      output_tokens: each.output,
      total_tokens: each.input + each.output,
      input_token_details: { cache_read: each.read, cache_creation: each.written },
    };
    const tool_calls = n === counts.length - 1 ? [] : [{ id: `c${n}`, name: "look", args: {} }];
    model.respond(new AIMessage({ content: "Done.", tool_calls, usage_metadata }));
  }
  return model;
}
const langChainAgent = (counts) =>
  createLangChainAgent({ model: langChainModel(counts), tools: langChain.toLangChainTools(tools) });
const go = { role: "user", content: "Go." };

describe.each([
  ["Vercel AI SDK", aiSdk, (counts) => generateText(aiSdkCall(counts))],
  ["Vercel AI SDK, streaming", aiSdk, async (counts) => ({ steps: await streamText(aiSdkCall(counts)).steps })],
  ["OpenAI Agents", openAI, (counts) => runner.run(openAIAgent(counts), "Go.")],
  [
    "OpenAI Agents, streaming",
    openAI,
    async (counts) => {
      const result = await runner.run(openAIAgent(counts), "Go.", { stream: true });
      await result.completed;
      return result;
    },
  ],
  ["LangChain", langChain, (counts) => langChainAgent(counts).invoke({ messages: [go] })],
  [
    "LangChain, streaming",
    langChain,
    async (counts) => {
      let last;
      for await (last of await langChainAgent(counts).stream({ messages: [go] }, { streamMode: "values" }));
      return last;
    },
  ],
  ["Mastra", mastra, (counts) => mastraAgent(counts).generate("Go.")],
  ["Mastra, streaming", mastra, async (counts) => (await mastraAgent(counts).stream("Go.")).getFullOutput()],
])("%s", (_name, { usageOf }, run) => {
  test("every step of a tool loop is counted, and priced exactly", async () => {
    const result = await run(counted);
    expect(usageOf(result)).toStrictEqual({ tokens: 3_954 });
    // 3,501 in and 453 out. Of the input, 1,600 were read from the cache and 800 written to it.
    expect(usageOf(result, prices)).toEqual({ tokens: 3_954, cost: 0.017298 });
    const withCache = { ...prices, cachedInputPerMillion: 0.3, cacheWritePerMillion: 3.75 };
    expect(usageOf(result, withCache)).toEqual({ tokens: 3_954, cost: 0.013578 });
  });

  test("a run with no usage, or with none for one step, does not read as free", async () => {
    expect(usageOf(await run([undefined]), prices)).toStrictEqual({});
    expect(usageOf(await run([counted[0], undefined, counted[2]]), prices)).toStrictEqual({});
  });

  test("a result that was not awaited is refused", async () => {
    const pending = run(counted);
    for (const wrong of [pending, undefined]) expect(() => usageOf(wrong)).toThrow("usageOf takes");
    await pending;
  });
});

test("OpenAI Agents: an agent called as a tool counts, and so does a run that failed", async () => {
  const inner = openAIAgent(counted).asTool({ toolName: "ask", toolDescription: "Asks." });
  const outer = openAIAgent(counted.slice(0, 2), [inner], { input: "Go." });
  expect(openAI.usageOf(await runner.run(outer, "Go."))).toEqual({ tokens: 3_954 + 2_320 });
  const error = await runner.run(openAIAgent(counted), "Go.", { maxTurns: 2 }).catch((thrown) => thrown);
  expect([error.name, openAI.usageOf(error)]).toEqual(["MaxTurnsExceededError", { tokens: 2_320 }]);
});

test("LangChain: a thread's earlier turns are not counted again, and a model's own reply is read", async () => {
  const { messages } = await langChainAgent(counted).invoke({ messages: [go] });
  const next = await langChainAgent([counted[0]]).invoke({ messages: [...messages, go] });
  expect(langChain.usageOf(next)).toEqual({ tokens: 1_050 });
  expect(langChain.usageOf(await langChainModel([counted[1]]).invoke("Go."))).toEqual({ tokens: 1_270 });
});
