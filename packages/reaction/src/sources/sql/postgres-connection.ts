import pg from "pg";
import { sqlLimits } from "./limits.ts";
import { connectionError, lostConnection } from "./postgres-errors.ts";
import { SqlError, timedOut } from "./sql-error.ts";

export interface TransactionOptions {
  readonly timeoutMs: number;
  readonly signal: AbortSignal;
  readonly onStart?: () => void;
}

/** Ends the transaction's work at once with this error, and drops the connection. */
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

/** Lends connections for read-only transactions. It sets nothing outside one, so a transaction pooler will do. */
export class ReadOnlyPool {
  readonly #pool: pg.Pool;

  constructor(url: string) {
    this.#pool = new pg.Pool({ ...clientConfig(url), max: sqlLimits.readsAtOnceMax });
    // A connection that breaks while idle leaves the pool, and one that breaks in use fails its query.
    this.#pool.on("error", () => {}).on("connect", (client) => client.on("error", () => {}));
  }

  /** `work` turns the errors of its own statements into `SqlError`s. */
  async transaction<Result>(
    { timeoutMs, signal, onStart }: TransactionOptions,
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
      await client.query(beginning(timeoutMs));
      return work(client, abandon);
    };
    try {
      return await Promise.race([run(), abandoned]);
    } catch (error) {
      throw error instanceof SqlError ? error : lostConnection(error);
    } finally {
      signal.removeEventListener("abort", onAbort);
      // The result need not wait for the rollback.
      const ending = isAbandoned ? abandoned : Promise.race([client.query("ROLLBACK"), abandoned]);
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

/** The time zone stays the database's own, since it decides what `current_date` means in the user's query. */
function beginning(timeoutMs: number): string {
  return `BEGIN READ ONLY; SET LOCAL statement_timeout = ${timeoutMs};
    SET LOCAL idle_in_transaction_session_timeout = ${timeoutMs + graceMs};
    SET LOCAL extra_float_digits = 3; SET LOCAL bytea_output = hex`;
}
