import { jsonSchema, type ToolSet, tool } from "ai";
import { type AdapterOptions, adaptByName, executeToText, isStrict, type Tool } from "../tool.ts";

/** For the `tools` of `generateText`, `streamText` or a `ToolLoopAgent`. */
export function toAiSdkTools(tools: readonly Tool[], options: AdapterOptions = {}): ToolSet {
  const strict = isStrict(tools, options);
  return adaptByName(tools, (each, description) =>
    tool({
      description,
      inputSchema: jsonSchema(each.inputSchema),
      strict,
      execute: (input) => executeToText(each, input),
    }),
  );
}
