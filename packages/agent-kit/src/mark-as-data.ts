import { type ColumnOptions, rowViewer } from "./columns.ts";
import { fence, fenceNotice } from "./fence.ts";
import { PromptError } from "./prompt-error.ts";

export interface Provenance {
  readonly trust: "source-derived";
  /** The router or server that the rows came through. */
  readonly sourceId: string;
  readonly queryId: string;
}

export interface SourceChange {
  readonly eventId?: string | undefined;
  readonly op: string;
  readonly before?: unknown;
  readonly after?: unknown;
}

export type SourceData = { readonly instructions: string; readonly provenance: Provenance } & (
  | { readonly changes: readonly SourceChange[]; readonly rows?: undefined }
  | { readonly rows: readonly unknown[]; readonly changes?: undefined }
);

export interface DataPrompt {
  /** For the system message: the instructions, and how to read the fence. It holds nothing from the source. */
  readonly instructions: string;
  /** For a user message or a tool result: the provenance and the rows, fenced. */
  readonly data: string;
  /** Both, for a model that takes one string. */
  readonly text: string;
  /** The columns in `data`, sorted. */
  readonly columns: readonly string[];
}

/** The same arguments always give the same prompt. */
export function markAsData(source: SourceData, options: ColumnOptions = {}): DataPrompt {
  const { instructions: given, provenance, changes, rows, ...unknown } = source;
  const [stray] = Object.keys(unknown);
  if (stray !== undefined) throw new PromptError(`"${stray}" is not part of the data. Options come second.`);
  if (typeof given !== "string") throw new PromptError("instructions: must be a string.");
  if (Array.isArray(changes) === Array.isArray(rows)) throw new PromptError("Give a list of changes, or one of rows.");

  const view = rowViewer(options);
  const columns = new Set<string>();
  const show = (row: unknown): object => {
    const shown = view(row);
    for (const column of Object.keys(shown)) columns.add(column);
    return shown;
  };
  const showIfAny = (row: unknown): object | undefined => (row === undefined || row === null ? undefined : show(row));
  const data = fence({
    provenance: { trust: "source-derived", sourceId: provenance.sourceId, queryId: provenance.queryId },
    changes: changes?.map(({ eventId, op, before, after }) => ({
      eventId,
      op,
      before: showIfAny(before),
      after: showIfAny(after),
    })),
    rows: rows?.map(show),
  });
  const legend = changes ? " In a change, op is i for an insert, u for an update or d for a delete." : "";
  const instructions = [given, fenceNotice + legend].filter(Boolean).join("\n\n");
  return { instructions, data, text: `${instructions}\n\n${data}`, columns: [...columns].sort() };
}
