import type { ResultTaker } from "@drasi-agent-router/reaction";
import { describeError, type Logger } from "@drasi-agent-router/runtime";
import type { RouterParts } from "./admin/router-parts.ts";

/** The way into the router for the sources that use no broker. */
export function resultTaker(
  { backend, decisions, deadLetters, route }: Pick<RouterParts, "backend" | "decisions" | "deadLetters" | "route">,
  log: Logger,
): ResultTaker {
  return {
    clock: backend.clock,
    random: backend.random,
    log,
    route,
    onGap: (queryId) => decisions.note({ kind: "gap", queryId }),
    // No broker has a copy, so even a long result is recorded here.
    async onRefusal(queryId, { reason, detail, sequence }, body) {
      log.warn({ queryId, sequence, reason, detail }, "Dropped a query result.");
      decisions.note({ kind: "dropped", queryId, reason });
      await deadLetters.packedEvents
        .record([{ queryId, reason, detail, original: body ?? "" }])
        .catch((error: unknown) =>
          log.error({ reason, cause: describeError(error) }, "Could not record a dead letter."),
        );
    },
  };
}
