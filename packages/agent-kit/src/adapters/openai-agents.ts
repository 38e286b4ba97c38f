import { type Tool as OpenAITool, type Usage as RunUsage, tool } from "@openai/agents";
import { type AdapterOptions, adaptByName, executeToText, isStrict, type Tool } from "../tool.ts";
import { type Prices, sumUsage, type Usage } from "../usage.ts";

export type { Prices } from "../usage.ts";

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

interface Run {
  readonly state: { readonly usage: RunUsage };
  readonly rawResponses?: readonly { readonly usage: RunUsage }[];
}

/** For `wake.report`: all turns of what `run` gave, or of an error of its that has a `state`. Let a stream complete first. */
export function usageOf(result: Run, prices?: Prices): Usage {
  // Unlike the responses, this also counts the turns of an agent that was called as a tool.
  const usage = result?.state?.usage;
  if (!usage) throw new TypeError("usageOf takes the result of run.");
  const detail = (name: string): number => usage.inputTokensDetails.reduce((sum, each) => sum + (each[name] ?? 0), 0);
  const whole = {
    input: usage.inputTokens,
    output: usage.outputTokens,
    total: usage.totalTokens,
    cacheRead: detail("cached_tokens"),
    cacheWrite: detail("cache_write_tokens"),
  };
  const hasUncounted = result.rawResponses?.some((response) => !response.usage.totalTokens);
  return sumUsage(hasUncounted ? [] : [whole], prices);
}
