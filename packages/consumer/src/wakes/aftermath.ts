import { backoffMs, type Random } from "@drasi-agent-router/runtime";
import { digest } from "../digest.ts";
import type { StoredWake } from "../journal/journal.ts";
import { limits } from "../limits.ts";
import type { Retry } from "../settings.ts";
import type { AttemptResult } from "../run/attempt.ts";

const atOnce = { is: "waiting", until: 0 } as const;

/** What takes a wake's place after an attempt. */
export function aftermath(
  wake: StoredWake,
  result: AttemptResult,
  terms: { retry: Retry; now: number; random: Random },
): StoredWake[] {
  const { retry, now, random } = terms;
  if (result.is === "finished") return [];
  if (result.is === "postponed") return [{ ...wake, status: { is: "waiting", until: now + result.delayMs } }];
  const attempts = wake.attempts + 1;
  // A half of a failed batch is only a step in the search for the bad change, so it is not retried.
  const attemptsMax = result.isFinal || (wake.isHalf && wake.members.length > 1) ? 1 : retry.attemptsMax;
  if (attempts >= attemptsMax) return fail({ ...wake, attempts }, result.failure);
  return [{ ...wake, attempts, status: { is: "waiting", until: now + backoffMs(retry, attempts, random) } }];
}

/** What takes the place of a wake that was running when its process died. */
export function afterInterruption(wake: StoredWake): StoredWake[] {
  const interruptions = wake.interruptions + 1;
  if (interruptions < limits.interruptionsMax) return [{ ...wake, interruptions, status: atOnce }];
  return fail(wake, { reason: "interrupted", detail: `Its process died ${interruptions} times while it ran.` });
}

/** A batch is halved, as new wakes, so that only a change which fails alone becomes a dead letter. */
function fail(wake: StoredWake, failure: Extract<AttemptResult, { is: "failed" }>["failure"]): StoredWake[] {
  if (wake.members.length === 1) return [{ ...wake, status: { is: "failed", failure } }];
  const middle = Math.ceil(wake.members.length / 2);
  return [wake.members.slice(0, middle), wake.members.slice(middle)].map((members, half) => ({
    key: digest(`${wake.key}/${half}`),
    members,
    isHalf: true,
    attempts: 0,
    interruptions: 0,
    status: atOnce,
  }));
}
