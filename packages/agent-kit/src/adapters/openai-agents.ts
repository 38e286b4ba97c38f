import { type Tool as OpenAITool, tool } from "@openai/agents";
import { adaptByName, executeToText, type Tool } from "../tool.ts";

/** For the `tools` of an `Agent`. */
export function toOpenAIAgentsTools(tools: readonly Tool[]): OpenAITool[] {
  const adapted = adaptByName(tools, (each) =>
    tool({
      name: each.name,
      description: each.description,
      parameters: each.inputSchema,
      strict: true,
      execute: (input) => executeToText(each, input),
    }),
  );
  return Object.values(adapted);
}
