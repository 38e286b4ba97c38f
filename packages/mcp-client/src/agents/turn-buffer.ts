import type { ColumnOptions, SourceChange } from "@drasi-agent-router/agent-kit";
import { type LiveChange, sidesOf } from "../change.ts";
import { BoundedBuffer } from "../delivery/bounded-buffer.ts";
import type { Settings } from "../options.ts";
import { type Marker, marker } from "./marker.ts";

export interface Drained {
  /** Oldest first, unmarked, and with every column whole, even one that `text` hides: for your code, not for a model. */
  readonly changes: LiveChange[];
  /** The queries of which changes may be missing. */
  readonly gaps: string[];
  /** For a model: the changes marked as data, and the gaps. Empty if there is nothing to tell. */
  readonly text: string;
}

/** Collects changes between an agent's turns. */
export interface TurnBuffer {
  readonly size: number;
  /** Takes everything out. */
  drain(): Drained;
  /** Stops collecting. */
  close(): void;
}

export interface TurnHost {
  onDropped(queryId: string): void;
  onShown(): void;
  onClosed(): void;
}

const ops = { added: "i", updated: "u", deleted: "d" } as const;

export class Turns implements TurnBuffer {
  readonly #changes: BoundedBuffer<LiveChange>;
  readonly #gaps = new Set<string>();
  readonly #mark: Marker;
  readonly #hidesColumns: boolean;
  readonly #host: TurnHost;

  constructor(settings: Settings, columns: ColumnOptions | undefined, host: TurnHost) {
    this.#changes = new BoundedBuffer(settings.limits);
    this.#mark = marker(settings, columns);
    this.#hidesColumns = Boolean(columns?.redact?.length || columns?.hash);
    this.#host = host;
  }

  get size(): number {
    return this.#changes.size;
  }

  add(change: LiveChange): void {
    const dropped = this.#changes.add(change);
    if (!dropped) return;
    this.gap(dropped.queryId);
    this.#host.onDropped(dropped.queryId);
  }

  gap(queryId: string): void {
    this.#gaps.add(queryId);
  }

  drain(): Drained {
    const changes: LiveChange[] = [];
    for (let change = this.#changes.take(); change; change = this.#changes.take()) changes.push(change);
    const prompts = [...new Set(changes.map(({ queryId }) => queryId))].flatMap((queryId) => {
      const own = changes.filter((change) => change.queryId === queryId);
      try {
        return [this.#mark(queryId, { changes: own.map((change) => this.#shown(change)) })];
      } catch {
        // A schema returned what is not JSON. That must not cost the other queries their changes.
        this.gap(queryId);
        return [];
      }
    });
    const gaps = [...this.#gaps];
    this.#gaps.clear();
    if (changes.length > 0) this.#host.onShown();
    const warning =
      gaps.length > 0 && `Some changes of these queries are missing, so read them: ${JSON.stringify(gaps)}`;
    const text = [prompts[0]?.instructions, ...prompts.map(({ data }) => data), warning].filter(Boolean).join("\n\n");
    return { changes, gaps, text };
  }

  close(): void {
    this.#host.onClosed();
  }

  #shown(change: LiveChange): SourceChange {
    const op = ops[change.operation];
    if (!change.templated) return { op, ...sidesOf(change) };
    if (!this.#hidesColumns) return { op, [op === "d" ? "before" : "after"]: { data: change.data } };
    // A template can put a column anywhere, under any name, so the only way to hide one is to show nothing.
    this.gap(change.queryId);
    return { op };
  }
}
