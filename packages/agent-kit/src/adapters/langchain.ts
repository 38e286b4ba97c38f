import type { BaseMessage, UsageMetadata } from "@langchain/core/messages";
import { type StructuredToolInterface, tool } from "@langchain/core/tools";
import { adaptByName, executeToText, type Tool, withDefaults } from "../tool.ts";
import { type Prices, sumUsage, type Usage } from "../usage.ts";

export type { Prices } from "../usage.ts";

/** For the `tools` of `createAgent`, or for `bindTools`. They are not marked strict: that is a setting of the model. */
export function toLangChainTools(tools: readonly Tool[]): StructuredToolInterface[] {
  const adapted = adaptByName(tools, (each, description) => {
    const made = tool((input) => executeToText(each, input), {
      name: each.name,
      description,
      // LangChain's validator mutates the schema, so it gets a copy.
      schema: structuredClone(each.inputSchema),
    });
    return each.defaults ? acceptingDefaults(made, each) : made;
  });
  return Object.values(adapted);
}

/** LangChain has one schema for the model and for its own check, which `call` makes for every way of running a tool. */
function acceptingDefaults(made: StructuredToolInterface, own: Tool): StructuredToolInterface {
  const call = made.call.bind(made) as (...args: unknown[]) => unknown;
  const filled = (input: { type?: unknown; args?: unknown } | undefined): unknown =>
    input?.type === "tool_call" ? { ...input, args: withDefaults(own, input.args) } : withDefaults(own, input);
  return Object.assign(made, { call: (input: object, ...rest: unknown[]) => call(filled(input), ...rest) });
}

type Message = Pick<BaseMessage, "type"> & { readonly usage_metadata?: UsageMetadata | undefined };

/**
 * For `wake.report`: a model's reply, or what an agent's `invoke` gave. That holds the thread's earlier turns too, which
 * were paid for before, so only the replies after its last human message count.
 */
export function usageOf(result: Message | { readonly messages: readonly Message[] }, prices?: Prices): Usage {
  const messages: readonly Message[] = Object(result).messages ?? [result];
  if (!Array.isArray(messages) || messages.some((message) => typeof message?.type !== "string")) {
    throw new TypeError("usageOf takes what the invoke of an agent or of a chat model gave.");
  }
  const turn: Message[] = messages.slice(messages.findLastIndex(({ type }) => type === "human") + 1);
  const calls = turn
    .filter(({ type }) => type === "ai")
    .map(({ usage_metadata: usage }) => ({
      input: usage?.input_tokens,
      output: usage?.output_tokens,
      total: usage?.total_tokens,
      cacheRead: usage?.input_token_details?.cache_read,
      cacheWrite: usage?.input_token_details?.cache_creation,
    }));
  return sumUsage(calls, prices);
}
