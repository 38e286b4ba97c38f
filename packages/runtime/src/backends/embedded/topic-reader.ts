import { randomUUID } from "node:crypto";
import { fateOf, messagesInFlightMax } from "../redelivery.ts";
import type { Inlet } from "../tenants.ts";
import type { Connection, DatabaseFile } from "./database.ts";

/** How long the messages of a killed process wait before another may take them. */
const leaseMs = 5000;
const leaseRenewalMs = 1000;

const nextDue = "SELECT due_ms FROM messages WHERE topic = ? ORDER BY due_ms LIMIT 1";
// Retries and lapsed leases go first, so that a backlog cannot starve them.
const claim = `UPDATE messages SET due_ms = ?, owner = ? WHERE id IN
  (SELECT id FROM messages WHERE topic = ? AND due_ms <= ? ORDER BY due_ms DESC, id LIMIT ?) RETURNING id, attempts, body`;
const renew = "UPDATE messages SET due_ms = ? WHERE id = ? AND owner = ?";
const remove = "DELETE FROM messages WHERE id = ?";
const release = "UPDATE messages SET topic = ?, due_ms = ?, attempts = ?, owner = NULL WHERE id = ? AND owner = ?";

interface Leased {
  readonly id: number;
  readonly attempts: number;
  readonly body: string;
}

/** Feeds one subscription from the file. If the file fails, a lease lapses and its message is delivered again. */
export class TopicReader {
  readonly #file: DatabaseFile;
  readonly #inlet: Inlet;
  readonly #onDeadLetter: (topic: string) => void;
  readonly #owner = randomUUID();
  readonly #inFlight = new Map<number, Promise<void>>();
  #lookAtMs = 0;
  #renewAtMs = 0;
  #soon: NodeJS.Immediate | undefined;
  #isStopped = false;

  constructor(file: DatabaseFile, inlet: Inlet, onDeadLetter: (topic: string) => void) {
    this.#file = file;
    this.#inlet = inlet;
    this.#onDeadLetter = onDeadLetter;
  }

  /** Looks for messages once the work in hand has had its turn. */
  look(): void {
    this.#lookAtMs = 0;
    if (this.#isStopped) return;
    this.#soon ??= setImmediate(() => {
      this.#soon = undefined;
      this.#file.use((sql) => this.#claim(sql)).catch(() => (this.#lookAtMs = 0));
    });
  }

  tick(sql: Connection): void {
    const nowMs = Date.now();
    if (this.#inFlight.size > 0 && nowMs >= this.#renewAtMs) {
      sql.transaction(() => {
        for (const id of this.#inFlight.keys()) sql.run(renew, nowMs + leaseMs, id, this.#owner);
      });
      this.#renewAtMs = nowMs + leaseRenewalMs;
    }
    if (nowMs >= this.#lookAtMs) this.look();
  }

  async stop(): Promise<void> {
    this.#isStopped = true;
    clearImmediate(this.#soon);
    await Promise.all(this.#inFlight.values());
  }

  #claim(sql: Connection): void {
    const { topic } = this.#inlet.subscription;
    const room = messagesInFlightMax - this.#inFlight.size;
    if (room === 0 || !this.#inlet.isOpen()) return;
    const nowMs = Date.now();
    // Reading first spares an idle process the write lock.
    this.#lookAtMs = sql.rows<{ due_ms: number }>(nextDue, topic)[0]?.due_ms ?? Number.POSITIVE_INFINITY;
    if (this.#lookAtMs > nowMs) return;
    const leased = sql.rows<Leased>(claim, nowMs + leaseMs, this.#owner, topic, nowMs, room);
    for (const message of leased.sort((a, b) => a.id - b.id)) {
      if (this.#inFlight.has(message.id)) continue;
      const finish = (): void => {
        this.#inFlight.delete(message.id);
        this.look();
      };
      this.#inFlight.set(message.id, this.#deliver(message).then(finish, finish));
    }
  }

  async #deliver({ id, attempts, body }: Leased): Promise<void> {
    const { subscription } = this.#inlet;
    const fate = fateOf(await this.#inlet.deliver(Buffer.from(body)), attempts + 1, subscription, Math.random);
    await this.#file.use((sql) => {
      if (fate.kind === "remove") sql.run(remove, id);
      else if (fate.kind === "dead-letter") sql.run(release, fate.topic, 0, 0, id, this.#owner);
      else sql.run(release, subscription.topic, Date.now() + fate.delayMs, attempts + 1, id, this.#owner);
    });
    if (fate.kind === "dead-letter") this.#onDeadLetter(fate.topic);
  }
}
