import { randomInt } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** Owns what a test, a file of tests or a benchmark starts, and undoes it in reverse order. */
export class Scope {
  readonly #undo: (() => unknown)[] = [];

  defer(undo: () => unknown): void {
    this.#undo.push(undo);
  }

  /** A new empty directory. */
  directory(): string {
    const path = mkdtempSync(join(tmpdir(), "drasi-test-"));
    this.defer(() => rmSync(path, { recursive: true, force: true }));
    return path;
  }

  /** Runs every step, even if one throws. */
  async close(): Promise<void> {
    const errors: unknown[] = [];
    for (let undo = this.#undo.pop(); undo; undo = this.#undo.pop()) {
      await Promise.resolve()
        .then(undo)
        .catch((error: unknown) => errors.push(error));
    }
    if (errors.length > 0) throw new AggregateError(errors, "Cleaning up failed.");
  }
}

const handedOut = new Set<number>();

/**
 * A port that is free on 127.0.0.1, and that this process has not been given before. It is below those that the system
 * gives to outgoing connections, one of which could otherwise take it before its server starts.
 */
export async function freePort(): Promise<number> {
  const port = randomInt(12_000, 32_000);
  if (handedOut.has(port)) return freePort();
  handedOut.add(port);
  const server = createServer();
  const isFree = await new Promise<boolean>((resolve) =>
    server.once("error", () => resolve(false)).listen(port, "127.0.0.1", () => server.close(() => resolve(true))),
  );
  return isFree ? port : freePort();
}
