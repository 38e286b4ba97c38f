import { type Tool as OpenAITool, tool } from "@openai/agents";
import { type AdapterOptions, adaptByName, executeToText, isStrict, type Tool } from "../tool.ts";

/** For the `tools` of an `Agent`. */
export function toOpenAIAgentsTools(tools: readonly Tool[], options: AdapterOptions = {}): OpenAITool[] {
  const strict = isStrict(tools, options);
  const adapted = adaptByName(tools, (each, description) => {
    const made = tool({
      name: each.name,
      description,
      parameters: each.inputSchema,
      execute: (input) => executeToText(each, input),
    });
    // With `strict: false`, the types of `tool` would need a schema that invites properties which we refuse.
    return Object.assign(made, { strict });
  });
  return Object.values(adapted);
}
