import type { ToolsInput } from "@mastra/core/agent";
import { type StandardSchemaWithJSON, toStandardSchema } from "@mastra/core/schema";
import type { FullOutput } from "@mastra/core/stream";
import { createTool } from "@mastra/core/tools";
import { type AdapterOptions, adaptByName, executeToText, isStrict, type Tool, withDefaults } from "../tool.ts";
import { type Prices, sumUsage, type Usage } from "../usage.ts";

export type { Prices } from "../usage.ts";

/** For the `tools` of an `Agent`. */
export function toMastraTools(tools: readonly Tool[], options: AdapterOptions = {}): ToolsInput {
  const strict = isStrict(tools, options);
  return adaptByName(tools, (each, description) =>
    createTool({
      id: each.name,
      description,
      inputSchema: each.defaults ? acceptingDefaults(each) : each.inputSchema,
      strict,
      execute: (input) => executeToText(each, input),
    }),
  );
}

/** The model is shown the strict schema, and Mastra's own check sees the defaults filled in. */
function acceptingDefaults(own: Tool): StandardSchemaWithJSON {
  const standard = toStandardSchema(own.inputSchema)["~standard"];
  return { "~standard": { ...standard, validate: (input) => standard.validate(withDefaults(own, input)) } };
}

/** For `wake.report`: all steps of what `Agent.generate` gave. */
export function usageOf(
  result: { readonly steps: readonly { readonly usage: FullOutput["usage"] }[] },
  prices?: Prices,
): Usage {
  if (!Array.isArray(result?.steps)) {
    throw new TypeError("usageOf takes the result of generate. For a stream, give await stream.getFullOutput().");
  }
  const calls = result.steps.map(({ usage }) => ({
    input: usage?.inputTokens,
    output: usage?.outputTokens,
    total: usage?.totalTokens,
    cacheRead: usage?.cachedInputTokens,
    cacheWrite: usage?.cacheCreationInputTokens,
  }));
  return sumUsage(calls, prices);
}
