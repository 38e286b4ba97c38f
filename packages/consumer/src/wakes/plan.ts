import { standingOf } from "../intents/intent.ts";
import type { Intents } from "../intents/intent-store.ts";
import type { Failure, Fate, StoredWake } from "../journal/journal.ts";
import { limits } from "../limits.ts";
import type { Settings } from "../settings.ts";
import type { Held, Window } from "./window.ts";

export interface Situation {
  readonly now: number;
  readonly settings: Settings;
  readonly intents: Intents;
  readonly window: Window;
  readonly wakes: readonly StoredWake[];
  /** The keys of the wakes that this process is running or recording. */
  readonly busy: ReadonlySet<string>;
}

export interface Ending {
  readonly held: Held;
  readonly fate: Fate;
  readonly failure?: Failure;
}

/** What to do next. */
export interface Plan {
  /** Changes that leave the journal without a wake, or without a further one. */
  readonly endings: Ending[];
  /** The keys of the stored wakes whose members are among the endings. */
  readonly endedWakes: string[];
  readonly retries: StoredWake[];
  /** The members of each new wake. */
  readonly batches: Held[][][];
  /** When time alone will next give something to do. */
  nextAt: number;
}

export function isEmpty({ endings, retries, batches }: Plan): boolean {
  return endings.length + retries.length + batches.length === 0;
}

export function makePlan(situation: Situation): Plan {
  const plan: Plan = { endings: [], endedWakes: [], retries: [], batches: [], nextAt: Number.POSITIVE_INFINITY };
  const { settings, busy, wakes, window, intents } = situation;
  let slots = settings.concurrency - busy.size;
  for (const wake of wakes) {
    if (!busy.has(wake.key) && planStored(wake, situation, plan) && slots-- > 0) plan.retries.push(wake);
  }
  if (wakes.length - busy.size >= limits.waitingWakesMax) slots = 0;
  for (const held of window.waiting) {
    const standing = standingOf(intents.get(held.queryId), held.incarnation, held.op);
    if (held.isDuplicate) plan.endings.push({ held, fate: "duplicate" });
    else if (standing === "pending") continue;
    else if (standing !== "wanted") plan.endings.push({ held, fate: "discarded" });
    else if (slots-- > 0) plan.batches.push([[held]]);
  }
  return plan;
}

/** Ends the wake if it can never run again, and says whether it could run now. */
function planStored(wake: StoredWake, { now, intents, window }: Situation, plan: Plan): boolean {
  const members = wake.members.flat().map((id) => window.get(id));
  const { queryId, incarnation } = members[0] as Held;
  const standing = standingOf(intents.get(queryId), incarnation, undefined);
  const { status } = wake;
  if (status.is === "failed" || standing === "stale_incarnation") {
    const end = status.is === "failed" ? ({ fate: "dead", failure: status.failure } as const) : undefined;
    plan.endings.push(...members.map((held): Ending => ({ held, fate: "discarded", ...end })));
    plan.endedWakes.push(wake.key);
    return false;
  }
  if (status.is === "waiting" && status.until > now) {
    plan.nextAt = Math.min(plan.nextAt, status.until);
    return false;
  }
  return standing === "wanted";
}
