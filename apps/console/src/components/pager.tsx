import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { count } from "../text/quantities.ts";

interface PagerProps {
  readonly summary: string;
  /** Each is missing at that end of the list. */
  readonly onPrevious: (() => void) | undefined;
  readonly onNext: (() => void) | undefined;
}

export function Pager({ summary, onPrevious, onNext }: PagerProps): VNode | null {
  if (!onPrevious && !onNext) return null;
  return (
    <div class="panel-foot inline spread">
      <span>{summary}</span>
      <div class="inline">
        <button type="button" aria-disabled={!onPrevious} onClick={onPrevious}>
          Previous
        </button>
        <button type="button" aria-disabled={!onNext} onClick={onNext}>
          Next
        </button>
      </div>
    </div>
  );
}

export interface OffsetPages {
  readonly request: { readonly offset: number; readonly limit: number };
  pager(total: number): VNode;
}

export function useOffsetPages(limit: number): OffsetPages {
  const [offset, setOffset] = useState(0);
  return {
    request: { offset, limit },
    pager: (total) => (
      <Pager
        summary={`${count(Math.min(offset + 1, total))} to ${count(Math.min(offset + limit, total))} of ${count(total)}`}
        onPrevious={offset > 0 ? () => setOffset(offset - limit) : undefined}
        onNext={offset + limit < total ? () => setOffset(offset + limit) : undefined}
      />
    ),
  };
}

export interface CursorPages {
  readonly after: string | undefined;
  pager(next: string | null): VNode;
}

export function useCursorPages(): CursorPages {
  const [cursors, setCursors] = useState<readonly string[]>([]);
  const after = cursors.at(-1);
  return {
    after,
    pager: (next) => (
      <Pager
        summary={`Page ${cursors.length + 1}`}
        onPrevious={after === undefined ? undefined : () => setCursors(cursors.slice(0, -1))}
        // The last page stays on the screen until the next has come, and its cursor with it.
        onNext={next === null ? undefined : () => next !== after && setCursors([...cursors, next])}
      />
    ),
  };
}
