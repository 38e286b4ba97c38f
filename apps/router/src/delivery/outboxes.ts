import { setMaxListeners } from "node:events";
import type { Subscriber } from "@drasi-agent-router/contracts";
import { backoffMs, describeError, LeaseLost, randomToken, StorageError, sleep } from "@drasi-agent-router/runtime";
import pLimit from "p-limit";
import { reportRollback } from "../rollback-report.ts";
import { subscriberKey } from "../rules/rule.ts";
import { type DrainParts, type DrainResult, drain } from "./drain.ts";
import { InboxRegistry } from "./inbox-registry.ts";
import { Outbox } from "./outbox.ts";

const drainBackoff = { initialMs: 200, maxMs: 15_000 };
const elsewherePollMs = 1_000;
/** How soon an outbox that another replica opened is found, in case that replica dies. */
const registryPollMs = 5_000;
/** An inbox that hangs holds its slot for a timeout, so those that have failed do not share slots with the others. */
const drainsInFlightMax = { fresh: 32, failing: 32 };

export type OutboxesOptions = Omit<DrainParts, "registry" | "totals" | "holder" | "stopping">;

/** Every outbox that is open, each with a loop that drains it and then closes it. */
export class Outboxes {
  readonly #parts: DrainParts;
  readonly #open = new Map<string, Outbox>();
  readonly #loops = new Set<Promise<void>>();
  readonly #stopping = new AbortController();
  readonly #slots = { fresh: pLimit(drainsInFlightMax.fresh), failing: pLimit(drainsInFlightMax.failing) };

  constructor(options: OutboxesOptions) {
    const { backend, routerId, log } = options;
    setMaxListeners(0, this.#stopping.signal);
    this.#parts = {
      ...options,
      registry: new InboxRegistry({ storage: backend, routerId, log }, "outboxes"),
      totals: { items: 0, bytes: 0 },
      holder: randomToken(backend.random),
      stopping: this.#stopping.signal,
    };
  }

  /** Must resolve before any event is routed, or a delivery could overtake those held for its inbox. */
  async load(): Promise<void> {
    await this.#discover();
    this.#track(this.#watchRegistry());
  }

  async close(): Promise<void> {
    this.#stopping.abort();
    await Promise.all(this.#loops);
  }

  find(inbox: string): Outbox | undefined {
    return this.#open.get(inbox);
  }

  all(): Outbox[] {
    return [...this.#open.values()];
  }

  of(inbox: string, subscriber: Subscriber): Outbox {
    return this.#open.get(inbox) ?? this.#adopt(new Outbox(this.#parts, { inbox, subscriber }));
  }

  #adopt(outbox: Outbox): Outbox {
    this.#open.set(outbox.inbox, outbox);
    outbox.count();
    this.#track(this.#drainUntilClosed(outbox));
    return outbox;
  }

  #track(loop: Promise<void>): void {
    this.#loops.add(loop);
    void loop.then(() => this.#loops.delete(loop));
  }

  async #discover(): Promise<void> {
    const unknown = (await this.#parts.registry.list()).filter(({ inbox }) => !this.#open.has(inbox));
    const found = unknown.map((entry) => new Outbox(this.#parts, entry));
    await Promise.all(found.map((outbox) => this.#slots.fresh(() => outbox.queue.refresh())));
    for (const outbox of found) if (!this.#open.has(outbox.inbox)) this.#adopt(outbox);
  }

  async #watchRegistry(): Promise<void> {
    const { backend, stopping, log } = this.#parts;
    while ((await sleep(backend.clock, registryPollMs, stopping), !stopping.aborted)) {
      await this.#discover().catch((error: unknown) => {
        log.warn({ cause: describeError(error) }, "Could not look for other replicas' outboxes.");
      });
    }
  }

  async #drainUntilClosed(outbox: Outbox): Promise<void> {
    const { backend, stopping, log } = this.#parts;
    const about = { subscriber: subscriberKey(outbox.subscriber), inbox: outbox.inbox };
    let failures = 0;
    let rollbacks = 0;
    let result: DrainResult | "closed" = "blocked";
    while (result !== "closed") {
      const waitMs = result === "elsewhere" ? elsewherePollMs : backoffMs(drainBackoff, failures + 1, backend.random);
      if (result !== "moved") await sleep(backend.clock, waitMs, stopping);
      if (stopping.aborted) return;
      try {
        result = await this.#slots[failures === 0 ? "fresh" : "failing"](() => this.#turn(outbox));
      } catch (error) {
        result = error instanceof LeaseLost ? "elsewhere" : "blocked";
        const isRepeat = outbox.lastError === describeError(error);
        outbox.lastError = describeError(error);
        if (isRepeat && error instanceof StorageError && error.code === "corrupt") await this.#repair(outbox);
      }
      outbox.count();
      if (outbox.queue.rollbacks > rollbacks) reportRollback(log, "outbox", about);
      rollbacks = outbox.queue.rollbacks;
      failures = result === "blocked" ? failures + 1 : 0;
      // At the first failure, the second, the fourth and so on.
      if (Number.isInteger(Math.log2(failures))) {
        log.warn(
          { ...about, waiting: outbox.queue.latest.items, cause: outbox.lastError },
          "An outbox cannot be drained yet.",
        );
      }
    }
    log.info(about, "An outbox is empty again.");
  }

  /** A document can go missing if the store goes back just as it is deleted. One that is damaged is left as it is. */
  async #repair({ queue, subscriber, inbox }: Outbox): Promise<void> {
    const count = await queue.repair().catch(() => 0);
    if (count > 0) reportRollback(this.#parts.log, "outbox", { subscriber: subscriberKey(subscriber), inbox, count });
  }

  async #turn(outbox: Outbox): Promise<DrainResult | "closed"> {
    if (this.#parts.stopping.aborted) return "elsewhere";
    if ((await outbox.queue.refresh()).items > 0) return drain(outbox, this.#parts);
    if (!(await outbox.close()) || !outbox.isIdle) return outbox.queue.latest.items > 0 ? "moved" : "elsewhere";
    this.#open.delete(outbox.inbox);
    return "closed";
  }
}
