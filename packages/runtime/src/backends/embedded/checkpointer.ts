import { statSync } from "node:fs";
import type Libsql from "libsql";

/** The write-ahead log is copied into the file once it is longer than this, and is then cut back to it. */
export const logBytesMax: number = 8 * 1024 * 1024;

/**
 * Checkpoints in place of SQLite itself. Before 3.51.3, which libsql lacks, a checkpoint that races another process's
 * write can corrupt the file. Holding the write lock throughout rules the race out. That takes a second connection:
 * a transaction cannot checkpoint, and the modes that take the lock themselves go on without it when it is busy.
 */
export class Checkpointer {
  readonly #logPath: string;
  readonly #writer: Libsql.Database;
  readonly #second: Libsql.Database;
  #soon: NodeJS.Immediate | undefined;

  constructor(path: string, { writer, second }: { writer: Libsql.Database; second: Libsql.Database }) {
    writer.exec(`PRAGMA wal_autocheckpoint = 0; PRAGMA journal_size_limit = ${logBytesMax}`);
    this.#logPath = `${path}-wal`;
    this.#writer = writer;
    this.#second = second;
  }

  /** Call it after each commit. */
  checkSoon(): void {
    this.#soon ??= setImmediate(() => {
      this.#soon = undefined;
      try {
        if (statSync(this.#logPath).size <= logBytesMax) return;
        this.#writer.transaction(() => this.#second.exec("PRAGMA wal_checkpoint(PASSIVE)")).immediate();
      } catch {
        // Another process has the lock, and checks after its own commit. A failing disk shows in the next write.
      }
    });
  }

  close(): void {
    clearImmediate(this.#soon);
    this.#second.close();
  }
}
