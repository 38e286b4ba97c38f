import { rowOf } from "./names.ts";

/** As in the queue's format. */
const segmentSlots = 10_000;

/**
 * One agent's journal, as its writes show it. What an agent must do about a later change depends on when it could know
 * of that change, and only the store has the order.
 */
export class JournalHistory {
  /** By ID. A change is `{ id, at, change, incarnation, isInitial }`, and a resume `{ id, requestId }`. */
  #entries = new Map();
  /** By query and key: its changes, without the copies. */
  #rows = new Map();
  /** By the key of a stored wake: the claim of its running call. */
  #claims = new Map();
  /** By incarnation: the current rows that it started from, as `{ queryId, sequence, rows }`. */
  #loads = new Map();
  #lastId = -1;
  /** The holder reads the journal after each write that starts or ends a call, and before it starts another. */
  #readId = -1;

  /** `changes` has the source's changes, by number. */
  constructor(changes, onCurrentRow) {
    Object.assign(this, { changes, onCurrentRow });
  }

  /** Every entry is in the control document at first. */
  wrote(text, at) {
    const { open, state } = JSON.parse(text).content;
    for (const { incarnation, queryId, ranges } of state.loads) {
      if (!this.#loads.has(incarnation))
        this.#loads.set(incarnation, { queryId, sequence: Number(ranges[0][1]), rows: [] });
    }
    for (const [index, entry] of open.entries.entries()) {
      const id = open.number * segmentSlots + index;
      if (entry && id > this.#lastId) this.#admit({ id, at }, JSON.parse(entry[2]));
    }
    const running = state.wakes.filter(({ status }) => status.is === "running");
    const ended = [...this.#claims.values()].filter(({ call }) => !running.some((wake) => wake.call === call));
    for (const claim of ended) {
      this.#claims.delete(claim.key);
      claim.wasLast = !state.wakes.some(({ members }) => members.flat().includes(claim.members[0][0].id));
    }
    const begun = running.filter(({ key }) => !this.#claims.has(key));
    for (const wake of begun) this.#claim(wake);
    if (ended.length + begun.length > 0) this.#readId = this.#lastId;
  }

  /**
   * The write that let this call start, as `{ members, lastId, readId, isFirst, wasLast }`. The journal then ended at
   * `lastId`, and the holder had read it up to `readId` at least. `wasLast` is set once a result has ended the wake.
   */
  claimOf({ id, idempotencyKey }) {
    if (id === undefined) return this.#claims.get(idempotencyKey);
    return [...this.#claims.values()].find(({ members }) => members[0][0].requestId === id);
  }

  changesOf(queryId, id) {
    return this.#rows.get(`${queryId} ${id}`) ?? [];
  }

  loadOf(incarnation) {
    return this.#loads.get(incarnation);
  }

  #admit(entry, record) {
    this.#entries.set((this.#lastId = entry.id), entry);
    if (record.kind) return void (entry.requestId = record.id);
    const { event, subscriptionIncarnation: incarnation } = record.data;
    const change = this.changes.get(rowOf(event.payload).n);
    const earlier = this.changesOf(change.queryId, change.id);
    Object.assign(entry, { change, incarnation, isInitial: record.initial !== undefined });
    if (entry.isInitial) {
      this.#loads.get(incarnation).rows.push(entry);
      this.onCurrentRow(entry);
    } else if (!earlier.some((each) => each.change === change && each.incarnation === incarnation))
      this.#rows.set(`${change.queryId} ${change.id}`, [...earlier, entry]);
  }

  #claim({ key, call, members: ids }) {
    const members = ids.map((each) => each.map((id) => this.#entries.get(id)));
    const readId = Math.max(this.#readId, ...ids.flat());
    const claim = { key, call, members, lastId: this.#lastId, readId, isFirst: !members[0][0].firstClaim };
    for (const entry of members.flat()) entry.firstClaim ??= claim;
    this.#claims.set(key, claim);
  }
}

/** Whether one entry follows another of its row both at the source and in the journal, so that no order could swap them. */
export const isSurelyAfter = (later, earlier) =>
  later.incarnation === earlier.incarnation && later.id > earlier.id && later.change.event > earlier.change.event;

/** Whether it follows the other in either of those orders. */
export const mayBeAfter = (later, earlier) =>
  later !== earlier && (later.id > earlier.id || later.change.event >= earlier.change.event);
