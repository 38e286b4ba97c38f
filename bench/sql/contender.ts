import { once } from "node:events";
import type { Interface } from "node:readline";
import type pg from "pg";
import type { Child } from "../../tests/support/child.ts";

export interface Timing {
  /** The writer's own wait for its statement, triggers included. */
  readonly statementMs: number;
  /** From sending `COMMIT` until the handler has had every row. */
  readonly commitToHandlerMs: number;
}

interface ContenderParts {
  readonly client: pg.Client;
  /** How many the table has. */
  readonly rows: number;
  readonly handler: Child;
  readonly reports: Interface;
  /** If it has a process of its own. */
  readonly router?: Child | undefined;
  /** Runs between a statement of many rows and its commit, and is not timed. */
  readonly afterBulk?: string;
}

const turnMsMax = 120_000;
const nowMs = (): number => Number(process.hrtime.bigint()) / 1e6;

/** A table, and the handler that its changes reach. */
export class Contender {
  readonly parts: ContenderParts;
  #turn = 0;

  constructor(parts: ContenderParts) {
    this.parts = parts;
  }

  /** Updates that many rows in one statement, and waits until the handler has had each of them. */
  async update(count = 1): Promise<Timing> {
    const { client, rows, reports, afterBulk } = this.parts;
    const turn = ++this.#turn;
    const first = 1 + ((turn * 7_919) % (rows - count + 1));
    await client.query("BEGIN");
    const startMs = nowMs();
    const update = "UPDATE tickets SET turn = $1, turn_rows = $2 WHERE id >= $3 AND id < $3::int + $2::int";
    await client.query(update, [turn, count, first]);
    const statementMs = nowMs() - startMs;
    if (afterBulk && count > 1) await client.query(afterBulk);

    const reported = once(reports, "line", { signal: AbortSignal.timeout(turnMsMax) }) as Promise<[string]>;
    const commitMs = nowMs();
    const [[line]] = await Promise.all([reported, client.query("COMMIT")]);
    const [reportedTurn, handledNs] = line.split(" ").map(Number);
    if (reportedTurn !== turn) throw new Error(`The handler finished turn ${reportedTurn}, not ${turn}.`);
    return { statementMs, commitToHandlerMs: Number(handledNs) / 1e6 - commitMs };
  }
}
