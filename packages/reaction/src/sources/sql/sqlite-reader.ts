import type * as Fs from "node:fs";
import type * as WorkerThreads from "node:worker_threads";
import type Libsql from "libsql";

export interface ReaderSettings {
  readonly libsqlPath: string;
  readonly path: string;
  /** The same file as a read-only URI. */
  readonly uri: string;
  readonly rowsMax: number;
  readonly charactersMax: number;
}

export interface ReaderRequest {
  readonly statement: string;
  readonly key: readonly string[];
}

export type ReaderMessage =
  | { readonly kind: "ready" }
  | { readonly kind: "columns"; readonly names: string[] }
  /** For each row, the JSON of its key cells and then of the row. */
  | { readonly kind: "rows"; readonly rows: string[][] }
  | { readonly kind: "done" }
  | ReaderFailure;

export interface ReaderFailure {
  readonly kind: "failed";
  readonly step: "open" | "prepare" | "run";
  readonly code: string | undefined;
  readonly text: string;
}

/**
 * The whole program of a reader process. Its source text is what runs, so that it survives any bundler. It can
 * therefore use nothing from this module, and can name no function, since some compilers add a helper for those.
 */
export function readerMain(settings: ReaderSettings, load: (name: string) => unknown): void {
  const Database = load(settings.libsqlPath) as typeof Libsql;
  const { statSync } = load("node:fs") as typeof Fs;
  const { Worker } = load("node:worker_threads") as typeof WorkerThreads;
  // A query holds this thread, and may never end. So another thread ends the process if its parent is killed.
  const watch = `setInterval(() => process.ppid !== ${process.ppid} && process.kill(process.pid, "SIGKILL"), 500)`;
  new Worker(watch, { eval: true }).unref();
  // Ctrl+C reaches the whole process group, and it is for the parent to end a read.
  process.on("SIGINT", () => {}).on("SIGTERM", () => {});
  let open: { database: Libsql.Database; inode: number } | undefined;

  process.on("message", ({ statement, key }: ReaderRequest) => {
    let step: ReaderFailure["step"] = "open";
    try {
      const inode = statSync(settings.path).ino;
      if (open?.inode !== inode) {
        open?.database.close();
        open = undefined;
        const database = new Database(settings.uri);
        database.exec("PRAGMA busy_timeout = 60000; PRAGMA query_only = ON; SELECT count(*) FROM sqlite_schema");
        open = { database, inode };
      }
      step = "prepare";
      // Preparing uses the schema as this connection last read it, and the columns under `*` may have changed.
      open.database.exec("SELECT count(*) FROM sqlite_schema");
      const prepared = open.database.prepare(statement);
      const names = prepared.columns().map(({ name }) => name);
      if (names.length === 0) throw Object.assign(new Error("it gives no rows"), { code: "SQLITE_READONLY" });
      process.send?.({ kind: "columns", names });
      step = "run";
      const labels = names.map((name) => `${JSON.stringify(name)}:`);
      let [rows, count, characters] = [[] as string[][], 0, 0];
      for (const values of prepared.safeIntegers(true).raw(true).iterate([]) as Iterable<unknown[]>) {
        const cells = values.map((value) => {
          if (typeof value === "bigint") return String(value);
          if (typeof value === "number" && !Number.isFinite(value)) return `"${value}"`;
          if (typeof value !== "object" || value === null) return JSON.stringify(value);
          return `"\\\\x${Buffer.from(value as Uint8Array).toString("hex")}"`;
        });
        const row = `{${cells.map((cell, at) => labels[at] + cell).join()}}`;
        rows.push([...key.map((name) => cells[names.indexOf(name)] ?? "null"), row]);
        // The parent counts too, and fails the read.
        if (++count > settings.rowsMax || (characters += row.length) > settings.charactersMax) break;
        if (rows.length < 500) continue;
        process.send?.({ kind: "rows", rows });
        rows = [];
      }
      process.send?.({ kind: "rows", rows });
      process.send?.({ kind: "done" });
    } catch (error) {
      const { code, message } = error as { code?: string; message: string };
      process.send?.({ kind: "failed", step, code, text: message });
    }
  });
  process.send?.({ kind: "ready" });
}
