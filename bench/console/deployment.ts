import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Subscriber } from "@drasi-agent-router/contracts";
import { createRouter } from "@drasi-agent-router/router";
import { type Backend, silentLogger } from "@drasi-agent-router/runtime";
import { embedded } from "@drasi-agent-router/runtime/backends";
import { bucketOf, newBucketCount } from "../../apps/router/src/rules/rule-format.ts";
import { ProfileWriter } from "../../packages/consumer/src/admin/profile.ts";
import { contextOf } from "../../packages/consumer/src/context.ts";
import { QueueJournal } from "../../packages/consumer/src/journal/queue-journal.ts";
import { encodeCurrentRow } from "../../packages/consumer/src/journal/record.ts";
import { readSettings } from "../../packages/consumer/src/settings.ts";
import { desiredOf, type Intent } from "../../packages/consumer/src/subscriptions/intent.ts";
import { IntentStore } from "../../packages/consumer/src/subscriptions/intent-store.ts";
import type { Scope } from "../../tests/support/scope.ts";
import { row } from "../router/events.ts";
import { agent } from "../router/stage.ts";

/** Every agent subscribes to every query. Half of the waiting changes are the first agent's. */
export interface Size {
  readonly queries: number;
  readonly agents: number;
  readonly waiting: number;
}

export interface Deployment {
  readonly path: string;
  readonly queryFolder: string;
}

export const routerId = "local/router";
/** Its one rule is for no agent of the file. */
export const routed: { queryId: string; subscriber: Subscriber } = { queryId: "one-recipient", subscriber: agent(-1) };

const [incarnation, changesPerWrite] = ["first", 100];
const settings = readSettings({ onWake() {} });

/** Fills a file with what paused agents would have left in it, through their own stores. */
export async function storeDeployment(scope: Scope, size: Size): Promise<Deployment> {
  const [path, queryFolder] = [join(scope.directory(), "drasi.db"), scope.directory()];
  const queryIds = Array.from({ length: size.queries }, (_, index) => `query-${index}`);
  for (const id of [...queryIds, routed.queryId]) {
    const history = id === routed.queryId ? "" : "history: 1d\n";
    writeFileSync(join(queryFolder, id), `title: T\ndescription: D\nkey: [parcelId]\n${history}`);
  }
  const backend = embedded({ path });
  const router = createRouter({ routerId, backend, queryConfigPath: queryFolder });
  await router.start();
  const subscribe = async (query_id: string, subscriber: Subscriber): Promise<void> => {
    const rule = { query_id, subscriber, operations: ["i", "u", "d"], subscription_incarnation: incarnation };
    const result = await router.callTool("subscribe", rule);
    if (result.isError) throw new Error(JSON.stringify(result));
  };
  await subscribe(routed.queryId, routed.subscriber);
  const subscribers = Array.from({ length: size.agents }, (_, index) => agent(index));
  // A bucket's rules then share a write.
  const left = subscribers.toSorted((a, b) => bucketOf(a, newBucketCount) - bucketOf(b, newBucketCount));
  while (left.length > 0)
    await Promise.all(left.splice(0, 20).flatMap((each) => queryIds.map((id) => subscribe(id, each))));
  for (const [index, subscriber] of subscribers.entries()) {
    const waiting = size.waiting / 2 / size.agents + (index === 0 ? size.waiting / 2 : 0);
    await storeAgent(backend, { subscriber, queryIds, waiting });
  }
  await router.stop();
  return { path, queryFolder };
}

async function storeAgent(
  backend: Backend,
  { subscriber, queryIds, waiting }: { subscriber: Subscriber; queryIds: readonly string[]; waiting: number },
): Promise<void> {
  const context = contextOf({ routerId, subscriber, backend, log: silentLogger });
  await new ProfileWriter(context, settings).noteStart();
  await new IntentStore(context).update((draft) => {
    draft.intents = queryIds.map(intentFor);
  });
  const journal = new QueueJournal(context, settings.journal);
  await journal.setPaused(true);
  const change = (index: number): string => {
    const place = { queryId: "query-0", sequence: index, position: 0, at: backend.clock.now() };
    return encodeCurrentRow({ routerId, incarnation, ...place, name: `${index}`, json: row(index) }, "i");
  };
  for (let stored = 0; stored < waiting; stored += changesPerWrite) {
    const texts = Array.from({ length: Math.min(changesPerWrite, waiting - stored) }, (_, index) =>
      change(stored + index),
    );
    await journal.appendWith(texts, () => {});
  }
}

function intentFor(queryId: string): Intent {
  const desired = desiredOf(
    queryId,
    { operations: ["i", "u", "d"], instructions: "Call the depot.", key: ["parcelId"] },
    { isFixed: true, agent: settings },
  );
  const query = { query_id: queryId, title: "T", description: "D" };
  return { ...desired, query, incarnation, status: "active", lastOutcome: null };
}
