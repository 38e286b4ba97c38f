import { packChanges } from "../intake/pack-changes.ts";
import type { HistoryAnswer } from "./routes.ts";

type Change = HistoryAnswer["changes"][number];

/** Packs changes into the events that they came in, each as one line of JSON with the time `at` which it was kept. */
export async function* exportLines(queryId: string, changes: AsyncIterable<Change>): AsyncGenerator<string> {
  let event: Change[] = [];
  for await (const change of changes) {
    const last = event.at(-1);
    if (last && !continues(last, change)) {
      yield lineOf(queryId, event);
      event = [];
    }
    event.push(change);
  }
  if (event.length > 0) yield lineOf(queryId, event);
}

/** Drasi can reuse a sequence, but within one event the changes only go forward. */
function continues(last: Change, next: Change): boolean {
  const isSame = last.sequence === next.sequence && last.source_time_ms === next.source_time_ms && last.at === next.at;
  const order = "iud".indexOf(next.op) - "iud".indexOf(last.op) || next.position - last.position;
  return isSame && order > 0;
}

function lineOf(queryId: string, changes: readonly Change[]): string {
  const { at, sequence, source_time_ms: sourceTimeMs } = changes[0] as Change;
  const json = packChanges({ queryId, sequence: BigInt(sequence), sourceTimeMs, changes });
  return `{"at":${at},${json.slice(1)}`;
}
