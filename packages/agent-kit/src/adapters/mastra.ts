import type { ToolsInput } from "@mastra/core/agent";
import { createTool } from "@mastra/core/tools";
import { type AdapterOptions, adaptByName, executeToText, isStrict, type Tool } from "../tool.ts";

/** For the `tools` of an `Agent`. */
export function toMastraTools(tools: readonly Tool[], options: AdapterOptions = {}): ToolsInput {
  const strict = isStrict(tools, options);
  return adaptByName(tools, (each, description) =>
    createTool({
      id: each.name,
      description,
      inputSchema: each.inputSchema,
      strict,
      execute: (input) => executeToText(each, input),
    }),
  );
}
