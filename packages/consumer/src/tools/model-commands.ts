import { type ToolResult, toolFailure } from "@drasi-agent-router/agent-kit";
import type { Operation, Query } from "@drasi-agent-router/contracts";
import type { Subscription } from "../subscriptions/subscription.ts";
import { defined } from "../subscriptions/subscription-options.ts";
import { SubscriptionError } from "../subscription-error.ts";
import { wakeScope } from "../run/wake-scope.ts";
import { expectColumns, shownColumns } from "./query-columns.ts";
import type { SubscriptionRequest, ToolOptions } from "./tool-options.ts";

export interface Choice {
  readonly operations: readonly Operation[];
  readonly instructions: string;
  readonly where?: string;
  readonly expiresInMs?: number;
}

export type Columns = ReadonlyMap<string, readonly string[]>;

export interface ToolHost {
  readonly listQueries: () => Promise<Query[]>;
  readonly listSubscriptions: () => Promise<Subscription[]>;
  readonly unsubscribe: (queryId: string) => Promise<boolean>;
  /** By query, for those whose columns the router knows. */
  readonly columns: () => Promise<Columns>;
  /** Leaves every other option of an existing subscription as it is. */
  readonly subscribe: (queryId: string, choice: Choice) => Promise<Subscription>;
  readonly expectUnlocked: (queryId: string) => Promise<void>;
}

const queriesPerPage = 25;
const isInWake = (): boolean => wakeScope.getStore() !== undefined;
const withheld = toolFailure("withheld", "Subscriptions cannot be changed while handling a change. Do not try again.");
const notApproved = toolFailure("not_approved", "The change was not approved, and nothing has changed.");

/** What a model can do through either set of tools, and every check on it. */
export class ModelCommands {
  readonly #host: ToolHost;
  readonly #options: ToolOptions;

  constructor(host: ToolHost, options: ToolOptions) {
    this.#host = host;
    this.#options = options;
  }

  /** The answer depends on who asks: a wake's handler, or other code. */
  mayChange(): boolean {
    const { allowChanges = "outside-wakes" } = this.#options;
    return allowChanges === "always" || (allowChanges === "outside-wakes" && !isInWake());
  }

  /** Columns are only a help to the model, so the tools work without them while the router cannot give them. */
  async columnsToShow(): Promise<Columns> {
    if (this.#options.filters === false) return new Map();
    return this.#host.columns().catch((error: unknown) => {
      if (error instanceof SubscriptionError) return new Map();
      throw error;
    });
  }

  async listSubscriptions(): Promise<ToolResult> {
    return { ok: true, subscriptions: (await this.#host.listSubscriptions()).map(shown) };
  }

  listQueries(search: string, after: string): Promise<ToolResult> {
    const words = search.toLowerCase().split(/\s+/);
    const isWanted = (query: Query): boolean => {
      const text = Object.values(query).join(" ").toLowerCase();
      return query.query_id > after && words.every((word) => text.includes(word));
    };
    return reported(async () => {
      const [all, columns] = await Promise.all([this.#host.listQueries(), this.columnsToShow()]);
      const found = all.filter(isWanted).sort((a, b) => (a.query_id < b.query_id ? -1 : 1));
      const queries = found
        .slice(0, queriesPerPage)
        .map((query) => ({ ...query, ...shownColumns(columns.get(query.query_id)) }));
      return { ok: true, queries, more: found.length > queriesPerPage };
    });
  }

  subscribe(queryId: string, choice: Choice): Promise<ToolResult> {
    return this.#change(queryId, async (duringWake) => {
      if (!(await this.#host.listQueries()).some(({ query_id }) => query_id === queryId))
        return toolFailure("unknown_query", "The catalog has no such query.");
      if (choice.where !== undefined) await this.#checkWhere(queryId, choice.where);
      const request = { action: "subscribe", queryId, ...structuredClone(choice), duringWake } as const;
      if (!(await this.#isApproved(request))) return notApproved;
      return { ok: true, subscription: shown(await this.#host.subscribe(queryId, choice)) };
    });
  }

  unsubscribe(queryId: string): Promise<ToolResult> {
    return this.#change(queryId, async (duringWake) => {
      if (!(await this.#host.listSubscriptions()).some((each) => each.queryId === queryId))
        return { ok: true, removed: false };
      if (!(await this.#isApproved({ action: "unsubscribe", queryId, duringWake }))) return notApproved;
      return { ok: true, removed: await this.#host.unsubscribe(queryId) };
    });
  }

  async #change(queryId: string, change: (duringWake: boolean) => Promise<ToolResult>): Promise<ToolResult> {
    if (!this.mayChange()) return withheld;
    return reported(async () => {
      // Nobody is asked to approve what would be refused anyway.
      await this.#host.expectUnlocked(queryId);
      return change(isInWake());
    });
  }

  async #checkWhere(queryId: string, where: string): Promise<void> {
    const named = (await import("../subscriptions/where.ts")).columnsOfModelWhere(where);
    expectColumns(named, (await this.#host.columns()).get(queryId));
  }

  async #isApproved(request: SubscriptionRequest): Promise<boolean> {
    const { approve } = this.#options;
    return !approve || (await approve(request)) === true;
  }
}

/** A stopped agent, a wrong catalog and a failing store are for the operator, so they stay errors. */
async function reported(command: () => Promise<ToolResult>): Promise<ToolResult> {
  try {
    return await command();
  } catch (error) {
    if (!(error instanceof SubscriptionError) || error.code === "not_running" || error.code === "bad_catalog")
      throw error;
    return toolFailure(error.code, error.message);
  }
}

/** The code's own `where` is left out, since it may hold values that the model is not to see. */
function shown({ queryId, operations, instructions, status, fixed, modelWhere, expiresAt }: Subscription): object {
  const narrowing = defined({ where: modelWhere, expires_at: new Date(expiresAt ?? Number.NaN).toJSON() ?? undefined });
  return { query_id: queryId, operations, instructions, ...narrowing, status, locked: fixed };
}
