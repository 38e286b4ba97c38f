// Each expected error shows that an adapter's result has a real type, and not `any`.
import type { DaprWorkflowClient } from "@dapr/dapr";
import type { StructuredToolInterface } from "@langchain/core/tools";
import type { ToolsInput } from "@mastra/core/agent";
import type { Tool as OpenAITool } from "@openai/agents";
import type { ToolSet } from "ai";
import { toAiSdkTools } from "drasi-agent-router/adapters/ai-sdk";
import { workflowHandler } from "drasi-agent-router/adapters/dapr-workflow";
import { toLangChainTools } from "drasi-agent-router/adapters/langchain";
import { toMastraTools } from "drasi-agent-router/adapters/mastra";
import { toOpenAIAgentsTools } from "drasi-agent-router/adapters/openai-agents";
import type { Tool, WakeHandler } from "drasi-agent-router/consumer";

declare const tools: Tool[];
declare const client: DaprWorkflowClient;

toAiSdkTools(tools) satisfies ToolSet;
toLangChainTools(tools) satisfies StructuredToolInterface[];
toMastraTools(tools) satisfies ToolsInput;
toOpenAIAgentsTools(tools) satisfies OpenAITool[];
workflowHandler({ client, workflow: "onParcels" }) satisfies WakeHandler;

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
