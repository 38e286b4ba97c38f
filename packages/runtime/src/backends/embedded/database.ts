import { existsSync, mkdirSync, realpathSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { setImmediate, setTimeout } from "node:timers/promises";
import { CodedError, ConfigError, StorageError } from "../../errors.ts";
import { Checkpointer } from "./checkpointer.ts";
import { Connection } from "./connection.ts";
import { prepareSchema } from "./schema.ts";

const lockWaitMs = 5000;
const lockPollMsMax = 100;
/** How long a process may go on using the file before its timers and sockets get a turn. */
const busyMsMax = 20;

interface OpenFile {
  readonly connection: Connection;
  readonly checkpointer: Checkpointer;
}

/**
 * The SQLite file, opened when it is first used and again after a `close`. SQLite's calls block the process, so this
 * does the waiting for another's lock, and breaks up long runs of calls.
 */
export class DatabaseFile {
  readonly #path: string;
  #opening: Promise<OpenFile> | undefined;
  /** When the file was first used in this turn of the event loop, and the end of that turn. */
  #turn: { readonly sinceMs: number; readonly ended: Promise<void> } | undefined;

  constructor(path: string) {
    this.#path = path;
  }

  /** `work` runs again if a write of it meets another process's lock. Rejects only with errors that are safe to log. */
  async use<T>(work: (connection: Connection) => T): Promise<T> {
    const opening = (this.#opening ??= this.#open());
    const { connection } = await opening;
    for (const sinceMs = performance.now(); ; ) {
      while (this.#turn && performance.now() - this.#turn.sinceMs > busyMsMax) await this.#turn.ended;
      this.#turn ??= { sinceMs: performance.now(), ended: setImmediate().then(() => (this.#turn = undefined)) };
      if (this.#opening !== opening) throw new StorageError("unavailable", `The database ${this.#path} was closed.`);
      try {
        return work(connection);
      } catch (error) {
        if (await waitIfLocked(error, sinceMs)) continue;
        throw new StorageError("unavailable", `The database ${this.#path} failed (${codeOf(error)}).`);
      }
    }
  }

  async close(): Promise<void> {
    const opening = this.#opening;
    this.#opening = undefined;
    const file = await opening?.catch(() => undefined);
    file?.checkpointer.close();
    file?.connection.close();
  }

  #open(): Promise<OpenFile> {
    return open(this.#path).catch((error: unknown) => {
      this.#opening = undefined;
      if (error instanceof CodedError) throw error;
      throw new ConfigError(`${this.#path} cannot be opened as a SQLite database (${codeOf(error)}).`);
    });
  }
}

function codeOf(error: unknown): string {
  return (error as { code?: string }).code || "not a file that can be written";
}

/** Resolves with whether to try again. Most locks are held for a moment, so the first waits are short. */
async function waitIfLocked(error: unknown, sinceMs: number): Promise<boolean> {
  const waitedMs = performance.now() - sinceMs;
  if (!codeOf(error).startsWith("SQLITE_BUSY") || waitedMs > lockWaitMs) return false;
  await setTimeout(Math.random() * Math.min(lockPollMsMax, waitedMs / 4));
  return true;
}

async function open(path: string): Promise<OpenFile> {
  const { default: Database } = await import("libsql");
  mkdirSync(dirname(path), { recursive: true });
  // Rows are private, and SQLite gives its side files the permissions of this one.
  if (!existsSync(path)) writeFileSync(path, "", { flag: "a", mode: 0o600 });
  for (const sinceMs = performance.now(); ; ) {
    const writer = new Database(path);
    try {
      prepareSchema(writer, path);
      const checkpointer = new Checkpointer(realpathSync(path), { writer, second: new Database(path) });
      return { connection: new Connection(writer, () => checkpointer.checkSoon()), checkpointer };
    } catch (error) {
      writer.close();
      if (!(await waitIfLocked(error, sinceMs))) throw error;
    }
  }
}
