import pg from "pg";
import { sqlLimits } from "./limits.ts";
import { connectionError, lostConnection } from "./postgres-errors.ts";
import { SqlError, timedOut } from "./sql-error.ts";

export interface LoanOptions {
  readonly timeoutMs: number;
  readonly signal: AbortSignal;
  readonly onStart?: () => void;
}

/** Ends the work at once with this error, and drops the connection. */
export type Abandon = (error: unknown) => void;

/** How long past a statement's timeout we wait for a server that may have vanished. */
const graceMs = 5_000;

export function clientConfig(url: string): pg.ClientConfig {
  return {
    connectionString: url,
    fallback_application_name: "drasi-agent-router",
    connectionTimeoutMillis: 10_000,
    keepAlive: true,
    keepAliveInitialDelayMillis: 30_000,
  };
}

/** Lends connections for read-only transactions. Nothing is set outside one, so a transaction pooler will do. */
export class ConnectionPool {
  readonly #pool: pg.Pool;

  constructor(url: string) {
    this.#pool = new pg.Pool({ ...clientConfig(url), max: sqlLimits.readsAtOnceMax });
    // A connection that breaks while idle leaves the pool, and one that breaks in use fails its query.
    this.#pool.on("error", () => {}).on("connect", (client) => client.on("error", () => {}));
  }

  /** Unless `work` rejects, it must end its transactions. It turns its own statements' errors into `SqlError`s. */
  async lend<Result>(
    { timeoutMs, signal, onStart }: LoanOptions,
    work: (client: pg.PoolClient, abandon: Abandon) => Promise<Result>,
  ): Promise<Result> {
    const client = await this.#connect();
    let isAbandoned = false;
    let abandon: Abandon = () => {};
    const abandoned = new Promise<never>((_resolve, reject) => {
      abandon = (error) => {
        isAbandoned = true;
        reject(error);
      };
    });
    const onAbort = (): void => abandon(signal.reason);
    const deadline = setTimeout(() => abandon(timedOut(timeoutMs)), timeoutMs + graceMs);
    signal.addEventListener("abort", onAbort);
    const run = async (): Promise<Result> => {
      signal.throwIfAborted();
      onStart?.();
      return work(client, abandon);
    };
    let ending: Promise<unknown> = Promise.resolve();
    try {
      return await Promise.race([run(), abandoned]);
    } catch (error) {
      ending = isAbandoned ? abandoned : Promise.race([client.query("ROLLBACK"), abandoned]);
      throw error instanceof SqlError ? error : lostConnection(error);
    } finally {
      signal.removeEventListener("abort", onAbort);
      void ending
        .then(
          () => client.release(),
          () => client.release(true),
        )
        .finally(() => clearTimeout(deadline));
    }
  }

  close(): Promise<void> {
    return this.#pool.end();
  }

  async #connect(): Promise<pg.PoolClient> {
    try {
      return await this.#pool.connect();
    } catch (error) {
      throw connectionError(error);
    }
  }
}

/**
 * The statements that begin a transaction. They give one row, which starts with the database's name. The time zone stays
 * the database's own, since it decides what `current_date` means in the user's query.
 */
export function beginning(timeoutMs: number): string[] {
  return [
    // At a stricter level the snapshot would be older than our locks, and a table rewritten in between would look empty.
    "BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY",
    `SELECT current_database(), set_config('statement_timeout', '${timeoutMs}', true),
      set_config('idle_in_transaction_session_timeout', '${timeoutMs + graceMs}', true),
      set_config('extra_float_digits', '3', true), set_config('bytea_output', 'hex', true)`,
  ];
}
