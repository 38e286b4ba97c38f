import { hash } from "node:crypto";
import type { Clock, Logger } from "@drasi-agent-router/runtime";
import type { Visitor } from "./sessions.ts";

/** The arguments that name things. Any other may quote a row, as a key or a `where` does. */
const loggedArguments = [
  "agent",
  "query_id",
  "id",
  "ids",
  "letter_id",
  "kind",
  "keeper",
  "reason",
  "approved",
  "by",
  "gap",
  "dry_run",
];
const sameLookMs = 60_000;
const looksRememberedMax = 1_000;

export interface Audited {
  readonly visitor: Visitor;
  readonly route: string;
  readonly request: object;
}

/** One line for each action, and for each look at rows. They are warnings, so that no usual log level hides them. */
export class AuditLog {
  readonly #log: Logger;
  readonly #clock: Clock;
  /** When each look was last logged, oldest first. */
  readonly #looks = new Map<string, number>();

  constructor(log: Logger, clock: Clock) {
    this.#log = log;
    this.#clock = clock;
  }

  /** `outcome` is `ok`, or the code of the refusal. */
  acted(about: Audited, outcome: string): void {
    this.#log.warn({ ...fieldsOf(about), outcome }, "An operator acted in the console.");
  }

  /** An open screen repeats its request, so one session's same look is logged once a minute. */
  looked(about: Audited): void {
    const [look, now] = [hash("sha256", JSON.stringify(about)), this.#clock.now()];
    if (Math.abs(now - (this.#looks.get(look) ?? Number.NEGATIVE_INFINITY)) < sameLookMs) return;
    this.#looks.delete(look);
    this.#looks.set(look, now);
    if (this.#looks.size > looksRememberedMax) this.#looks.delete(this.#looks.keys().next().value as string);
    this.#log.warn(fieldsOf(about), "An operator looked at rows in the console.");
  }

  refused(route: string, status: number, visitor: Visitor | undefined): void {
    this.#log.info({ audit: true, route, status, ...visitor }, "Refused a console request.");
  }
}

function fieldsOf({ visitor, route, request }: Audited): Record<string, string | number | boolean> {
  const named = Object.entries(request).filter(([name, value]) => loggedArguments.includes(name) && value !== null);
  const fields = named.map(([name, value]) => [name, Array.isArray(value) ? value.join() : value]);
  return { audit: true, route, ...visitor, ...Object.fromEntries(fields) };
}
