import type { ToolsInput } from "@mastra/core/agent";
import { createTool } from "@mastra/core/tools";
import { adaptByName, executeToText, type Tool } from "../tool.ts";

/** For the `tools` of an `Agent`. */
export function toMastraTools(tools: readonly Tool[]): ToolsInput {
  return adaptByName(tools, (each) =>
    createTool({
      id: each.name,
      description: each.description,
      inputSchema: each.inputSchema,
      strict: true,
      execute: (input) => executeToText(each, input),
    }),
  );
}
