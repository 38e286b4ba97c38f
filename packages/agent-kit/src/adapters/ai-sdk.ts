import { jsonSchema, type LanguageModelUsage, type ToolSet, tool } from "ai";
import { type AdapterOptions, adaptByName, executeToText, isStrict, type Tool } from "../tool.ts";
import { type Prices, sumUsage, type Usage } from "../usage.ts";

export type { Prices } from "../usage.ts";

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

/** For `wake.report`: all steps of what `generateText` or `ToolLoopAgent.generate` gave. */
export function usageOf(
  result: { readonly steps: readonly { readonly usage: LanguageModelUsage }[] },
  prices?: Prices,
): Usage {
  if (!Array.isArray(result?.steps)) {
    throw new TypeError("usageOf takes the result of generateText. For a stream, give { steps: await result.steps }.");
  }
  const calls = result.steps.map(({ usage }) => ({
    input: usage.inputTokens,
    output: usage.outputTokens,
    total: usage.totalTokens,
    cacheRead: usage.inputTokenDetails?.cacheReadTokens,
    cacheWrite: usage.inputTokenDetails?.cacheWriteTokens,
  }));
  return sumUsage(calls, prices);
}
