import type { Intents } from "../subscriptions/intent-store.ts";
import type { AgentParts } from "../parts.ts";
import type { Policy } from "../subscriptions/policy.ts";
import { changeOf } from "./merge.ts";
import { screen } from "./screening.ts";
import type { Change } from "../wake.ts";
import type { Held } from "./window.ts";

/** Keeps each held change screened by its subscription's present policy, and warns once of options that cannot work. */
export class Screener {
  readonly #parts: Pick<AgentParts, "context" | "observer">;
  readonly #warned = new Set<string>();

  constructor(parts: Pick<AgentParts, "context" | "observer">) {
    this.#parts = parts;
  }

  async screenAll(changes: Iterable<Held>, intents: Intents, policies: ReadonlyMap<string, Policy>): Promise<void> {
    const { record } = this.#parts.observer;
    for (const held of changes) {
      const { queryId } = held;
      const policy = policies.get(queryId);
      if (!policy && intents.has(queryId)) {
        this.#warnOnce({ queryId }, "Changes are waiting until subscribe() gives their handler or schema again.");
      }
      if (!policy || held.screening?.policy === policy) continue;
      const rows = policy.key || policy.changed ? changeOf([held]) : undefined;
      if (rows) this.#checkColumns(queryId, policy, rows);
      const keyHashes = rows && policy.key && record.isOn ? record.hashesOf(policy.key, rows) : [];
      held.screening = { ...(await screen(held, policy, rows)), keyHashes };
    }
  }

  #checkColumns(queryId: string, policy: Policy, { before = {}, after = {} }: Change): void {
    for (const option of ["key", "changed"] as const) {
      for (const column of policy[option] ?? []) {
        if (Object.hasOwn(after, column) || Object.hasOwn(before, column)) continue;
        this.#warnOnce(
          { queryId, option, column },
          "A row lacks a column that its subscription names. Is it misspelt?",
        );
      }
    }
  }

  #warnOnce(fields: Record<string, string>, message: string): void {
    const name = JSON.stringify(fields);
    if (this.#warned.size < this.#warned.add(name).size) this.#parts.context.log.warn(fields, message);
  }
}
