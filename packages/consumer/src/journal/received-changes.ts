import { TimeSlice } from "@drasi-agent-router/runtime";
import { limits } from "../limits.ts";
import { storedFingerprints } from "./fingerprints.ts";
import type { Journal } from "./journal.ts";
import { fingerprintIn } from "./record.ts";
import type { SeenStore } from "./seen-store.ts";

/** The fingerprints of the changes that any replica has received, as far back as duplicates are remembered. */
export async function receivedFingerprints(journal: Journal, seen: SeenStore): Promise<Set<string>> {
  const fingerprints = new Set<string>();
  const slice = new TimeSlice(seen.queue.storage.clock);
  // The journal comes first, since a change's fingerprint is stored before the change leaves it.
  await journal.refresh();
  for (let page = await journal.readAfter(-1, limits.page); page.length > 0; ) {
    for (const { text } of page) {
      const fingerprint = fingerprintIn(text);
      if (fingerprint !== undefined) fingerprints.add(fingerprint);
    }
    await slice.pauseIfOver();
    page = await journal.readAfter(page.at(-1)?.id as number, limits.page);
  }
  for await (const page of storedFingerprints(seen)) {
    for (const fingerprint of page) fingerprints.add(fingerprint);
    await slice.pauseIfOver();
  }
  return fingerprints;
}
