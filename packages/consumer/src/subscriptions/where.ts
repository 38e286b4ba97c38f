// The filters, refusing with this package's own error. Import it only when a filter is needed: CEL is slow to load.
import * as filters from "@drasi-agent-router/agent-kit/filters";
import { SubscriptionError } from "../subscription-error.ts";

export type Predicate = filters.Predicate;

export const compileWhere: typeof filters.compileWhere = withSubscriptionError(filters.compileWhere);
export const columnsOfModelWhere: typeof filters.columnsOfModelWhere = withSubscriptionError(
  filters.columnsOfModelWhere,
);
export const joinModelWhere: typeof filters.joinModelWhere = withSubscriptionError(filters.joinModelWhere);

function withSubscriptionError<Arguments extends unknown[], Result>(
  compile: (...given: Arguments) => Result,
): (...given: Arguments) => Result {
  return (...given) => {
    try {
      return compile(...given);
    } catch (error) {
      throw error instanceof filters.WhereError ? new SubscriptionError("invalid_arguments", error.message) : error;
    }
  };
}
