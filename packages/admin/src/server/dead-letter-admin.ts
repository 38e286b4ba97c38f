import { AdminError, type Clock, type DeadLetter, type DeadLetters, sleep } from "@drasi-agent-router/runtime";
import type { LetterResult } from "../generated/types.ts";

export interface LetterVerdict {
  readonly result: LetterResult;
  /** Our own words: never a row's. */
  readonly detail?: string | undefined;
}

/** One recipient's dead letters, and how to send them again. */
export interface LetterBox {
  /** Begins the IDs of its letters. Letters and digits only. */
  readonly name: string;
  /** `<namespace>/<app-id>/<agent-name>`, if the letters have a recipient. */
  readonly agent: string | undefined;
  readonly letters: DeadLetters;
  /** Resolves once the letter's content is safe elsewhere, or with why not. A dry run only finds that out. */
  redrive(letter: DeadLetter, options: { readonly dryRun: boolean }): Promise<LetterVerdict>;
}

export interface LetterFilter {
  readonly ids?: readonly string[] | undefined;
  readonly agent?: string | undefined;
  readonly queryId?: string | undefined;
  /** Only the letters that name no agent, no query, or neither. */
  readonly lacks?: "agent" | "query" | "both" | undefined;
  readonly reason?: string | undefined;
  /** Both in milliseconds since the epoch, and inclusive. */
  readonly since?: number | undefined;
  readonly until?: number | undefined;
  /** An ID. Only the letters that come after it match. */
  readonly after?: string | undefined;
}

export interface FoundLetter {
  readonly id: string;
  readonly box: LetterBox;
  readonly letter: DeadLetter;
}

export interface Settled extends FoundLetter, LetterVerdict {}

export const redrivesPerSecond = { usual: 50, max: 1_000 } as const;

/** What an operator does with dead letters, the same for a router and for an agent. */
export class DeadLetterAdmin {
  readonly #boxes: () => Promise<LetterBox[]>;
  readonly #clock: Clock;
  #nextRedriveAt = 0;

  constructor(boxes: () => Promise<LetterBox[]>, clock: Clock) {
    this.#boxes = boxes;
    this.#clock = clock;
  }

  /** By recipient, then oldest first. */
  async *find(filter: LetterFilter): AsyncGenerator<FoundLetter> {
    const { agent, queryId, reason, since = 0, until = Number.POSITIVE_INFINITY } = filter;
    const [afterName, afterId] = filter.after === undefined ? ["", -1] : placeOf(filter.after);
    const { lacks } = filter;
    const places = filter.ids?.map(placeOf);
    for (const box of (await this.#boxes()).sort((a, b) => (a.name < b.name ? -1 : 1))) {
      if (box.name < afterName || (agent !== undefined && box.agent !== agent)) continue;
      if ((lacks === "agent" || lacks === "both") && box.agent !== undefined) continue;
      const wanted = places?.filter(([name]) => name === box.name).map(([, id]) => id);
      if (wanted?.length === 0) continue;
      const from = Math.max(box.name === afterName ? afterId : -1, Math.min(...(wanted ?? [0])) - 1);
      const to = Math.max(...(wanted ?? [Number.POSITIVE_INFINITY]));
      for await (const letter of box.letters.list(from)) {
        if (letter.ref.id > to) break;
        if ((lacks === "query" || lacks === "both") && letter.queryId !== undefined) continue;
        const isNamed = (queryId ?? letter.queryId) === letter.queryId && (reason ?? letter.reason) === letter.reason;
        if (isNamed && letter.at >= since && letter.at <= until && (wanted?.includes(letter.ref.id) ?? true)) {
          yield { id: `${box.name}-${letter.ref.id}`, box, letter };
        }
      }
    }
  }

  /** Concurrent redrives share one pace. A crash may leave a letter that was redriven. */
  async redrive(found: FoundLetter, options: { dryRun: boolean; perSecond: number }): Promise<Settled> {
    const { box, letter } = found;
    const { dryRun, perSecond } = options;
    if (!dryRun) {
      const waitMs = Math.max(0, this.#nextRedriveAt - this.#clock.now());
      this.#nextRedriveAt = this.#clock.now() + waitMs + 1_000 / perSecond;
      if (waitMs > 0) await sleep(this.#clock, waitMs);
    }
    const verdict = await box.redrive(letter, { dryRun });
    if (verdict.result === "redriven" && !dryRun) await box.letters.remove([letter]);
    return { ...found, ...verdict };
  }

  async discard(found: readonly FoundLetter[], { dryRun }: { dryRun: boolean }): Promise<Settled[]> {
    if (!dryRun) {
      for (const box of new Set(found.map((each) => each.box))) {
        await box.letters.remove(found.filter((each) => each.box === box).map(({ letter }) => letter));
      }
    }
    return found.map((each) => ({ ...each, result: "discarded" }));
  }
}

function placeOf(id: string): [name: string, id: number] {
  const [, name, number] = /^([a-z0-9]+)-(\d{1,15})$/.exec(id.trim().toLowerCase()) ?? [];
  if (name === undefined) throw new AdminError("invalid_arguments", "That is not a dead letter's ID, as listed.");
  return [name, Number(number)];
}
