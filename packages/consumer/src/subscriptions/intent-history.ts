import { hash } from "node:crypto";
import { desiredText, type Ended, type Intent, type StoredIntents } from "./intent.ts";

/** Versions that are no longer stored are remembered up to this many. */
const pastVersionsMax = 500;

/**
 * What one process has seen of an agent's intents. After the store goes back, this tells an old version, which is
 * replaced, from one that another replica has stored since, which is kept.
 */
export class IntentHistory {
  #known: StoredIntents = { intents: [], ended: [] };
  /** Least lately seen first. */
  readonly #versions = new Set<string>();

  note(stored: StoredIntents): void {
    this.#known = stored;
    const versions = [...stored.intents.map(intentVersion), ...stored.ended.map(endedVersion)];
    for (const version of versions) {
      this.#versions.delete(version);
      this.#versions.add(version);
    }
    for (const version of this.#versions) {
      if (this.#versions.size <= versions.length + pastVersionsMax) break;
      this.#versions.delete(version);
    }
  }

  /** The change that puts what is known now back into a document that has lost it. */
  planRepair(nowMs: number): (stored: StoredIntents) => void {
    const [known, seen] = [this.#known, new Set(this.#versions)];
    return (stored) => {
      const endedSince = stored.ended.filter((each) => !seen.has(endedVersion(each)));
      const kept = known.intents.filter((intent) => !endedSince.some((each) => isSameIncarnation(each, intent)));
      const intents = new Map(kept.map((intent) => [intent.queryId, intent]));
      for (const found of stored.intents) {
        const isOld = seen.has(intentVersion(found)) || known.ended.some((each) => isSameIncarnation(each, found));
        // A replica that started on an emptied store makes a new incarnation. The router and the journal have ours.
        const isRival = (intents.get(found.queryId) ?? found).incarnation !== found.incarnation;
        if (!isOld && !isRival) intents.set(found.queryId, found);
      }
      // The router may have a rule for an incarnation that is dropped here, so it is noted as ended.
      const dropped = stored.intents.map(({ queryId, incarnation }) => ({ queryId, incarnation, at: nowMs }));
      const ended = [...known.ended, ...endedSince, ...dropped].filter(
        ({ queryId, incarnation }) => intents.get(queryId)?.incarnation !== incarnation,
      );
      stored.intents = structuredClone([...intents.values()]);
      stored.ended = ended.filter(
        (each, index) => ended.findLastIndex((later) => isSameIncarnation(later, each)) === index,
      );
      stored.tookOverAt ??= known.tookOverAt;
    };
  }
}

function isSameIncarnation(a: Ended | Intent, b: Ended | Intent): boolean {
  return a.queryId === b.queryId && a.incarnation === b.incarnation;
}

function intentVersion(intent: Intent): string {
  return hash(
    "sha256",
    JSON.stringify([intent.queryId, intent.incarnation, intent.status, desiredText(intent)]),
    "base64",
  );
}

function endedVersion({ queryId, incarnation, at }: Ended): string {
  return JSON.stringify([queryId, incarnation, at]);
}
