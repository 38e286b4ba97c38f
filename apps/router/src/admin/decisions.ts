import { randomUUID } from "node:crypto";
import type { Subscriber } from "@drasi-agent-router/contracts";
import { type ChangeEvent, type Changes, type Operation, operations } from "@drasi-agent-router/reaction";
import { type Clock, type Random, randomToken, writtenKeyHash } from "@drasi-agent-router/runtime";
import type { QueryConfig } from "../catalog.ts";
import type { Rule } from "../rules/rule.ts";
import { ChangeActivity } from "./change-activity.ts";

/** By operation and position, the hash of each row's key, or two run together for an update that changes it. */
export type KeyHashes = Readonly<Record<Operation, readonly string[]>>;

/** Something that the router decided. None holds a row's values. */
export type Decision =
  | {
      readonly kind: "routed" | "deferred";
      readonly queryId: string;
      readonly sequence: string;
      /** The query's settings at the time. */
      readonly config: QueryConfig | undefined;
      readonly changes: number;
      readonly keys: KeyHashes | undefined;
      readonly inboxes: number;
      readonly deliveries: number;
      /** The number that the next decision had when the rules were matched. */
      readonly matchedBefore: number;
      readonly durationMs: number;
    }
  | { readonly kind: "dropped"; readonly queryId: string | undefined; readonly reason: string }
  /** A Drasi Server's stream broke, so changes may have been missed. */
  | { readonly kind: "gap"; readonly queryId: string }
  | { readonly kind: "rule_added" | "rule_removed"; readonly rule: Rule }
  /** Noted only by the replica that the operator called. */
  | { readonly kind: "retired" | "allowed"; readonly subscriber: Subscriber }
  | { readonly kind: "publish_failed"; readonly subscriber: Subscriber; readonly reason: string }
  | {
      /** What became of deliveries that did not go straight to the inbox, or through the outbox. */
      readonly kind: "dead_letter" | "discarded" | "redriven";
      readonly subscriber: Subscriber;
      readonly eventIds: readonly string[];
      readonly reason: string;
    };

export interface Noted {
  readonly number: number;
  readonly at: number;
  readonly decision: Decision;
}

/** About as much memory as one decision takes. */
const namesPerDecision = 10;
const noHashes: readonly string[] = [];

/** The latest decisions of this process, in memory. */
export class Decisions {
  /** Never leaves the process, so no hash can be tried against guesses. A backend's randomness can be foretold. */
  readonly secret: string = randomUUID();
  /** Tells this record from that of an earlier process or another replica, whose numbers mean something else. */
  readonly id: string;
  /** Nothing is known of the time before this. */
  knownSince: number;
  readonly activity: ChangeActivity = new ChangeActivity();
  readonly #clock: Clock;
  readonly #weightMax: number;
  readonly #onDecision: (decision: Decision) => void;
  #noted: (Noted | undefined)[] = [];
  readonly #latestEvents = new Map<string | undefined, Noted>();
  #oldest = 0;
  #next = 0;
  #weight = 0;

  constructor(
    { clock, random }: { clock: Clock; random: Random },
    options: { decisionsMax: number; onDecision: (decision: Decision) => void },
  ) {
    this.id = randomToken(random);
    this.knownSince = clock.now();
    this.#clock = clock;
    this.#weightMax = options.decisionsMax;
    this.#onDecision = options.onDecision;
  }

  get nextNumber(): number {
    return this.#next;
  }

  note(decision: Decision): void {
    this.#onDecision(decision);
    const now = this.#clock.now();
    if (decision.kind === "routed") this.activity.count(decision.changes, now);
    const noted = { number: this.#next++, at: now, decision };
    this.#noted.push(noted);
    if ("queryId" in decision && decision.kind !== "gap") this.#latestEvents.set(decision.queryId, noted);
    this.#weight += weightOf(decision);
    while (this.#weight > this.#weightMax) {
      const { at, decision: forgotten } = this.#noted[this.#oldest] as Noted;
      this.#noted[this.#oldest++] = undefined;
      this.#weight -= weightOf(forgotten);
      if ("queryId" in forgotten && this.#latestEvents.get(forgotten.queryId)?.decision === forgotten) {
        this.#latestEvents.delete(forgotten.queryId);
      }
      this.knownSince = at;
    }
    if (this.#oldest * 2 <= this.#noted.length) return;
    this.#noted = this.#noted.slice(this.#oldest);
    this.#oldest = 0;
  }

  lastEventAt(queryId: string): number | undefined {
    return this.#latestEvents.get(queryId)?.at;
  }

  /** Oldest first. */
  all(): Noted[] {
    return this.#noted.slice(this.#oldest) as Noted[];
  }

  keysOf({ changes }: ChangeEvent, columns: readonly string[] | undefined): KeyHashes | undefined {
    if (!columns || this.#weightMax === 0) return undefined;
    const { secret } = this;
    return {
      i: keyHashes(changes.i, columns, secret),
      u: keyHashes(changes.u, columns, secret),
      d: keyHashes(changes.d, columns, secret),
    };
  }
}

export function changesWithKey(keys: KeyHashes, hash: string): [Operation, position: number][] {
  return operations.flatMap((operation) =>
    keys[operation].flatMap((each, position): [Operation, number][] =>
      each.startsWith(hash) || each.endsWith(hash) ? [[operation, position]] : [],
    ),
  );
}

function keyHashes(changes: Changes, columns: readonly string[], secret: string): readonly string[] {
  if (changes.length === 0) return noHashes;
  const hashes: string[] = [];
  for (let position = 0; position < changes.length; position++) {
    const before = writtenKeyHash(secret, changes.cells("before", position, columns)) ?? "";
    const after = writtenKeyHash(secret, changes.cells("after", position, columns)) ?? "";
    hashes.push(before === after ? after : before + after);
  }
  return hashes;
}

function weightOf(decision: Decision): number {
  const names =
    "eventIds" in decision ? decision.eventIds.length : "keys" in decision && decision.keys ? decision.changes : 0;
  return 1 + Math.floor(names / namesPerDecision);
}
