// Every group has been charged and has changes waiting. The even ones are over their cap, and the odd ones take turns.
// A wake has one change, or the fewer groups would get larger batches.
import { strictEqual } from "node:assert";
import { serveCommands } from "../measure/commands.ts";
import { queryId } from "./bench-router.ts";
import { costOfEach, type FedAgent, startFedAgent, until } from "./fed-agent.ts";
import type { ScaledAgent } from "./scaling.ts";

const changesPerTurn = 400;
const tokensMax = 1_000_000;
const held: (() => void)[] = [];
let fed: FedAgent;
let [groups, sent, allowed] = [0, 0, 0];

const roundAllGroups = (): { id: number; customer: number } => ({ id: ++sent, customer: sent % groups });

async function finish(wakes: number): Promise<void> {
  allowed += wakes;
  for (const release of held.splice(0)) release();
  await until(() => allowed === 0);
}

const commands: ScaledAgent = {
  async start({ path, count, changes }) {
    groups = count;
    const perGroup = { concurrency: 1, wakesMax: 1_000_000, tokensMax };
    fed = await startFedAgent(path, {
      pacing: { wakesMax: Number.MAX_SAFE_INTEGER, batchSize: 1 },
      spend: { reserve: { tokens: 10 } },
      subscriptions: { [queryId]: { key: ["id"], groupBy: ["customer"], perGroup } },
      async onWake({ changes: [change], report }) {
        while (allowed === 0) await new Promise<void>((resolve) => held.push(resolve));
        allowed--;
        report({ tokens: Number(change?.after?.customer) % 2 === 0 ? tokensMax : 1 });
      },
    });
    await fed.feed(groups, roundAllGroups);
    await fed.feed(changes - groups, () => ({ id: ++sent, customer: (2 * sent + 1) % groups }));
    await finish(changes);
    await fed.feed(changes, roundAllGroups);
  },
  turn: () =>
    costOfEach(changesPerTurn, async () => {
      await fed.feed(changesPerTurn, roundAllGroups);
      await finish(changesPerTurn / 2);
    }),
  async check() {
    strictEqual((await fed.agent.status()).lanes[0]?.cappedGroups, groups / 2);
  },
};
serveCommands(commands);
