import { type ColumnOptions, type DataPrompt, markAsData, PromptError } from "@drasi-agent-router/agent-kit";
import { ConfigError } from "@drasi-agent-router/runtime";
import type { Wake } from "../wake.ts";
import { wakeScope } from "../run/wake-scope.ts";

/**
 * Makes a prompt of a wake, with the instructions apart and the rows fenced as data. Called by a handler, it puts the
 * columns that it showed in the audit record. It works anywhere else too, and on a wake that has been through JSON.
 */
export function wakePrompt(
  {
    routerId,
    queryId,
    instructions,
    changes,
  }: Pick<Wake<unknown>, "routerId" | "queryId" | "instructions" | "changes">,
  options: ColumnOptions = {},
): DataPrompt {
  const provenance = { trust: "source-derived", sourceId: routerId, queryId } as const;
  try {
    const prompt = markAsData({ instructions, provenance, changes }, options);
    const scope = wakeScope.getStore();
    if (scope) scope.columnsShown = new Set([...(scope.columnsShown ?? []), ...prompt.columns]);
    return prompt;
  } catch (error) {
    // Of any other error from a handler, the log and the dead letter keep only the class.
    throw error instanceof PromptError ? new ConfigError(`wakePrompt: ${error.message}`) : error;
  }
}
