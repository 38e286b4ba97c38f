import { type ColumnOptions, markAsData, type SourceChange } from "@drasi-agent-router/agent-kit";
import type { Settings } from "../options.ts";

/** A URL's path and query may hold a secret, so only its origin names the server. */
export function marker(settings: Settings, columns: ColumnOptions | undefined): Marker {
  const mark: Marker = (queryId, data) => {
    const provenance = { trust: "source-derived", sourceId: settings.url.origin, queryId } as const;
    return markAsData({ instructions: "", provenance, ...data }, columns);
  };
  // Bad options are refused now, and not when there are rows to lose.
  mark("", { rows: [] });
  return mark;
}

export type Marker = (
  queryId: string,
  data: { changes: SourceChange[] } | { rows: readonly unknown[] },
) => { readonly instructions: string; readonly data: string; readonly text: string };
