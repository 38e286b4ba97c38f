// Each expected error shows that an adapter's result has a real type, and not `any`.
import type { DaprWorkflowClient } from "@dapr/dapr";
import type { StructuredToolInterface } from "@langchain/core/tools";
import type { AIMessage } from "@langchain/core/messages";
import type { Agent as MastraAgent, ToolsInput } from "@mastra/core/agent";
import type { Agent as OpenAIAgent, Tool as OpenAITool, run } from "@openai/agents";
import type { generateText, ToolSet } from "ai";
import { toAiSdkTools, usageOf as aiSdkUsage } from "drasi-agent-router/adapters/ai-sdk";
import { workflowHandler } from "drasi-agent-router/adapters/dapr-workflow";
import { toLangChainTools, usageOf as langChainUsage } from "drasi-agent-router/adapters/langchain";
import { toMastraTools, usageOf as mastraUsage } from "drasi-agent-router/adapters/mastra";
import { toOpenAIAgentsTools, usageOf as openAIUsage } from "drasi-agent-router/adapters/openai-agents";
import { webhook } from "drasi-agent-router/adapters/webhook";
import type { Tool, WakeHandler } from "drasi-agent-router/consumer";

declare const tools: Tool[];
declare const client: DaprWorkflowClient;

toAiSdkTools(tools) satisfies ToolSet;
toLangChainTools(tools) satisfies StructuredToolInterface[];
toMastraTools(tools) satisfies ToolsInput;
toOpenAIAgentsTools(tools) satisfies OpenAITool[];
workflowHandler({ client, workflow: "onParcels" }) satisfies WakeHandler;
webhook({ url: "https://example.com/", secret: "" }) satisfies WakeHandler;

declare const generated: Awaited<ReturnType<typeof generateText>>;
declare const messages: AIMessage[];
declare const mastraAgent: MastraAgent;
declare const openAIAgent: OpenAIAgent;
declare const runAgent: typeof run;
const prices = { inputPerMillion: 3, outputPerMillion: 15 };

aiSdkUsage(generated, prices).cost satisfies number | undefined;
langChainUsage({ messages }, prices).cost satisfies number | undefined;
void mastraAgent.generate("Go.").then((result) => mastraUsage(result, prices));
void runAgent(openAIAgent, "Go.").then((result) => openAIUsage(result, prices).cost satisfies number | undefined);

// @ts-expect-error A set of tools is no number.
toAiSdkTools(tools) satisfies number;
// @ts-expect-error A tool is no number.
toLangChainTools(tools) satisfies number[];
// @ts-expect-error A set of tools is no number.
toMastraTools(tools) satisfies number;
// @ts-expect-error A tool is no number.
toOpenAIAgentsTools(tools) satisfies number[];
// @ts-expect-error A number is no client.
workflowHandler({ client: 1, workflow: "onParcels" });
// @ts-expect-error Output needs a price too.
aiSdkUsage(generated, { inputPerMillion: 3 });
// @ts-expect-error A webhook needs a secret.
webhook({ url: "https://example.com/" });
