import type Libsql from "libsql";

type Parameter = string | number;

/** A connection that never waits: while another has the write lock, a write throws `SQLITE_BUSY` and does nothing. */
export class Connection {
  readonly #database: Libsql.Database;
  readonly #onCommit: () => void;
  readonly #statements = new Map<string, Libsql.Statement>();
  #isInTransaction = false;

  constructor(database: Libsql.Database, onCommit: () => void) {
    this.#database = database;
    this.#onCommit = onCommit;
  }

  rows<Row>(sql: string, ...parameters: Parameter[]): Row[] {
    return this.#statement(sql).all(parameters) as Row[];
  }

  /**
   * Returns how many rows changed. It takes the write lock first, since libsql leaves a prepared statement open when it
   * meets the lock, and no later write of the connection is then committed.
   */
  run(sql: string, ...parameters: Parameter[]): number {
    return this.transaction(() => this.#statement(sql).run(parameters).changes);
  }

  /** Runs `work` with the write lock. Inside another transaction, it is part of that one. */
  transaction<T>(work: () => T): T {
    if (this.#isInTransaction) return work();
    this.#isInTransaction = true;
    try {
      const result = this.#database.transaction(work).immediate();
      this.#onCommit();
      return result;
    } finally {
      this.#isInTransaction = false;
    }
  }

  close(): void {
    this.#statements.clear();
    this.#database.close();
  }

  #statement(sql: string): Libsql.Statement {
    const statement = this.#statements.get(sql) ?? this.#database.prepare(sql);
    this.#statements.set(sql, statement);
    return statement;
  }
}
