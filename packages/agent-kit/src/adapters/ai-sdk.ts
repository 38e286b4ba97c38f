import { jsonSchema, type ToolSet, tool } from "ai";
import { adaptByName, executeToText, type Tool } from "../tool.ts";

/** For the `tools` of `generateText`, `streamText` or a `ToolLoopAgent`. */
export function toAiSdkTools(tools: readonly Tool[]): ToolSet {
  return adaptByName(tools, (each) =>
    tool({
      description: each.description,
      inputSchema: jsonSchema(each.inputSchema),
      strict: true,
      execute: (input) => executeToText(each, input),
    }),
  );
}
