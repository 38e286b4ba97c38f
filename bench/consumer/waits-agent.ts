// Each wait is for a row of its own, with a `where`. In a turn, a fifth of the changes are of rows that are waited for,
// and a fifth of those end their wait. Its resume waits again, so the number that are open stays the same.
import { strictEqual } from "node:assert";
import { setTimeout } from "node:timers/promises";
import type { AgentWake } from "@drasi-agent-router/consumer";
import { serveCommands } from "../measure/commands.ts";
import { queryId } from "./bench-router.ts";
import { costOfEach, type FedAgent, startFedAgent, until } from "./fed-agent.ts";
import type { ScaledAgent } from "./scaling.ts";

const changesPerTurn = 500;
let fed: FedAgent;
let [waits, sent, watched, handled, matched, resumed] = [0, 0, 0, 0, 0, 0];

function waitFor({ wait }: Pick<AgentWake, "wait">, id: number): Promise<unknown> {
  return wait({ queryId, key: { id }, where: "after.isShipped", timeoutMs: 3_600_000, note: id });
}

function nextRow(): { id: number; isShipped: boolean } {
  if (++sent % 5 !== 0) return { id: sent, isShipped: false };
  const isShipped = ++watched % 5 === 0;
  if (isShipped) matched++;
  return { id: watched % waits, isShipped };
}

const commands: ScaledAgent = {
  async start({ path, count, changes }) {
    waits = count;
    const unlimited = { wakesMax: Number.MAX_SAFE_INTEGER };
    fed = await startFedAgent(path, {
      pacing: { ...unlimited, batchWaitMs: 0 },
      subscriptions: { [queryId]: { key: ["id"], keyCap: unlimited } },
      async onWake(wake) {
        for (const { after } of wake.changes) if (after?.isAsking) await waitFor(wake, Number(after.id));
        handled += wake.changes.length;
      },
      async onResume(resume) {
        await waitFor(resume, Number(resume.note));
        resumed++;
      },
    });
    await fed.feed(changes, (id) => ({ id, isShipped: false, isAsking: id < waits }));
    sent = changes;
    await until(() => handled === sent);
  },
  turn: () =>
    costOfEach(changesPerTurn, async () => {
      await fed.feed(changesPerTurn, nextRow);
      await until(() => handled >= sent && resumed >= matched);
    }),
  async check() {
    while ((await fed.agent.status()).waiting > 0) await setTimeout(50);
    strictEqual((await fed.agent.status()).waits, waits);
    strictEqual(resumed, matched);
  },
};
serveCommands(commands);
