export interface Statement {
  /** From `singleStatement`. */
  readonly statement: string;
  readonly timeoutMs: number;
}

export interface ReadRequest extends Statement {
  readonly key: readonly string[];
  readonly signal: AbortSignal;
  /** The connection is ready, and the database's work begins. */
  readonly onStart?: () => void;
}

/** Takes a result as it arrives. If a method throws, the read stops and rejects with that error. */
export interface ResultSink {
  /**
   * Comes first. It throws unless the result has every key column. `databaseName` tells this database from another,
   * and stays the same if it moves to another host or folder.
   */
  columns(names: readonly string[], databaseName: string): void;
  /** The row is the text of a JSON object, and each key cell is JSON too. */
  row(text: string, keyCells: readonly (string | null)[]): void;
}

/** The user's database, to which nothing is ever written. It connects when it is first used. */
export interface Database {
  /** Resolves once the sink has the whole result. Rejects with a `SqlError`, unless the signal has aborted. */
  read(request: ReadRequest, sink: ResultSink): Promise<void>;
  /** Until `close`, calls back whenever the database says that rows may have changed. It is only ever a hint. */
  listen?(onHint: () => void): void;
  /** Those that the statement reads, and in which policies may hide rows from us. */
  tablesWithRowSecurity?(statement: Statement): Promise<string[]>;
  close(): Promise<void>;
}
