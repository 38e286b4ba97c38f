export interface ReadRequest {
  /** One statement, from `singleStatement`. */
  readonly statement: string;
  readonly key: readonly string[];
  readonly timeoutMs: number;
  readonly signal: AbortSignal;
  /** The connection is ready, and the database's work begins. */
  readonly onStart?: () => void;
}

/** Takes a result as it arrives. If a method throws, the read stops and rejects with that error. */
export interface ResultSink {
  /** Comes first. It throws unless the result has every key column. */
  columns(names: readonly string[]): void;
  /** The row is the text of a JSON object, and each key cell is JSON too. */
  row(text: string, keyCells: readonly (string | null)[]): void;
}

/** The user's database, to which nothing is ever written. It connects when it is first used. */
export interface Database {
  /** Resolves once the sink has the whole result. Rejects with a `SqlError`, unless the signal has aborted. */
  read(request: ReadRequest, sink: ResultSink): Promise<void>;
  /** Until `close`, calls back whenever the database says that rows may have changed. It is only ever a hint. */
  listen?(onHint: () => void): void;
  close(): Promise<void>;
}
