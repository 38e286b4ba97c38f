import { once } from "node:events";
import type { HistoryChange, HistoryPage } from "@drasi-agent-router/admin";
import { exportLines } from "@drasi-agent-router/reaction";
import { asText, print, printJson, printNote } from "../terminal.ts";
import { AdminClient, type TargetFlags } from "./admin-client.ts";
import { exitCodes } from "./exit-codes.ts";
import { keyOf } from "./explain.ts";
import { readTime, timeText } from "./times.ts";

interface HistoryFlags extends TargetFlags {
  readonly query: string;
  readonly since?: string;
  readonly until?: string;
  readonly key?: readonly string[];
  readonly allMatching?: boolean;
}

export async function exportHistory(flags: HistoryFlags): Promise<number> {
  const client = new AdminClient("router", flags.url);
  const now = Date.now();
  const [since, until] = [readTime("--since", flags.since, now), readTime("--until", flags.until, now)];
  const request = { query_id: flags.query, since, until, key: flags.key && keyOf(flags.key) };
  let [changeCount, eventCount] = [0, 0];

  async function* changes(): AsyncGenerator<HistoryChange> {
    for (let after: string | undefined, isLast = false; !isLast; ) {
      const page: HistoryPage = await client.api.history({ ...request, after });
      if (after === undefined && since !== undefined && since < page.kept_since) {
        printNote(`The history goes back only to ${timeText(page.kept_since)}.`);
      } else if (page.has_gap) {
        printNote(`The history has a gap after change ${changeCount}: some changes may be missing there.`);
      }
      changeCount += page.changes.length;
      yield* page.changes;
      [after, isLast] = [page.cursor, page.is_last];
    }
  }

  for await (const line of exportLines(flags.query, changes())) {
    eventCount++;
    // The escapes are JSON's own, so each row keeps its value.
    if (!process.stdout.write(`${asText(line)}\n`)) await once(process.stdout, "drain");
  }
  printNote(`Changes exported: ${changeCount}. Events: ${eventCount}.`);
  return exitCodes.ok;
}

export async function forgetRow(flags: HistoryFlags): Promise<number> {
  const answer = await new AdminClient("router", flags.url).api.forgetHistory({
    query_id: flags.query,
    key: keyOf(flags.key ?? []),
    all_matching: flags.allMatching,
  });
  if (flags.json) {
    printJson(answer);
  } else if (answer.forgotten_count === 0) {
    print("Nothing was erased: the history has no change of that row. Letter case counts, in columns and in values.");
  } else {
    print(`Changes erased from the history: ${answer.forgotten_count}.`);
    print("A copy may still be in: the query's current rows, other queries, an MCP reaction's history, the broker,");
    print("outboxes, agents' waiting changes, dead letters, exported files and the store's backups.");
  }
  return answer.forgotten_count > 0 ? exitCodes.ok : exitCodes.failed;
}
