import { JsonScanner } from "./json-scanner.ts";
import { intakeLimits } from "./refusal.ts";

export type Operation = "i" | "u" | "d";
export const operations: readonly Operation[] = ["i", "u", "d"];

export const controlSignals = ["bootstrapStarted", "bootstrapCompleted", "running", "stopped", "deleted"] as const;
export type ControlSignal = (typeof controlSignals)[number];

/** One operation's changes in a packed event. Rows stay in the event's bytes until they are asked for. */
export class Changes {
  readonly #bytes: Buffer;
  readonly #spans: readonly number[];

  /** `spans` has four offsets a change: the start and end of `before`, then of `after`. No row is an empty span. */
  constructor(bytes: Buffer, spans: readonly number[]) {
    this.#bytes = bytes;
    this.#spans = spans;
  }

  get length(): number {
    return this.#spans.length / 4;
  }

  /** A JSON object's text, exactly as it was sent. An insert has none. */
  before(position: number): string | undefined {
    return this.#text(position * 4);
  }

  /** A JSON object's text, exactly as it was sent. A delete has none. */
  after(position: number): string | undefined {
    return this.#text(position * 4 + 2);
  }

  /** The JSON of a row's cell in each column, if there is such a row and cell. The rest of the row is not decoded. */
  cells(side: "before" | "after", position: number, columns: readonly string[]): (string | undefined)[] {
    const index = position * 4 + (side === "after" ? 2 : 0);
    const cells = columns.map((): string | undefined => undefined);
    if (this.#spans[index] === this.#spans[index + 1]) return cells;
    const scanner = new JsonScanner(this.#bytes, this.#spans[index]);
    const { rowLevelsMax } = intakeLimits;
    scanner.pick(columns, rowLevelsMax, (name) => {
      const text = scanner.text(rowLevelsMax);
      for (let at = 0; at < columns.length; at++) if (columns[at] === name) cells[at] = text;
    });
    return cells;
  }

  #text(index: number): string | undefined {
    const start = this.#spans[index];
    const end = this.#spans[index + 1];
    return start === end ? undefined : this.#bytes.toString("utf8", start, end);
  }
}

/** W3C trace context, kept only if well formed. */
export interface TraceContext {
  readonly traceparent: string;
  readonly tracestate: string | undefined;
}

interface EventHead {
  readonly queryId: string;
  /** Plain decimal, since it may pass 2^53. */
  readonly sequence: string;
  /** Plain decimal. Rows sent at bootstrap have "0". */
  readonly sourceTimeMs: string;
  readonly trace: TraceContext | undefined;
}

export interface ChangeEvent extends EventHead {
  readonly kind: "change";
  readonly changes: Readonly<Record<Operation, Changes>>;
  /** The packed event's bytes, without the CloudEvent around them. */
  readonly content: Buffer;
}

export interface ControlEvent extends EventHead {
  readonly kind: "control";
  readonly signal: ControlSignal;
}

export type PackedEvent = ChangeEvent | ControlEvent;
