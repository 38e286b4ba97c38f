import { type AgentOptions, type AgentWake, GiveUp } from "@drasi-agent-router/consumer";
import { sleep, systemClock } from "@drasi-agent-router/runtime";

export type ShopAgent = Omit<AgentOptions, "routerId" | "subscriber" | "backend">;

const hourMs = 3_600_000;
const costPerToken = 0.000_004;

/** Stands in for a call to a model: it takes a moment, and reports tokens that nobody is charged for. */
async function think({ changes, report }: AgentWake): Promise<void> {
  const tokens = 400 + Math.round(Math.random() * 900) * changes.length;
  await sleep(systemClock, 200 + tokens / 2);
  report({ tokens, cost: tokens * costPerToken });
}

/** Between them they filter rows, ask for approvals, give up on some changes and use up a budget. */
export const shopAgents: Readonly<Record<string, ShopAgent>> = {
  Support: {
    pacing: { batchSize: 1, wakesMax: 3_000 },
    spend: { costMax: 250, reserve: { cost: 0.01 } },
    subscriptions: {
      "urgent-tickets": {
        key: ["id"],
        operations: ["i"],
        where: "after.plan != 'free'",
        instructions: "Draft a first reply, and send it to the customer.",
      },
    },
    async onWake(wake) {
      await think(wake);
      if (wake.changes.some(({ after }) => after?.email === null)) throw new GiveUp("The ticket has no email address.");
    },
  },

  Refunds: {
    pacing: { wakesMax: 3_000 },
    subscriptions: {
      "late-orders": {
        key: ["id"],
        operations: ["i"],
        instructions: "Refund the postage. Above 100, offer a full refund, and ask a person first.",
      },
    },
    async onWake(wake) {
      await think(wake);
      for (const change of wake.changes) {
        if (change.op !== "i" || Number(change.after.total) <= 100) continue;
        const action = { refund: change.after.total, order: change.after.id };
        await wake.askApproval({ change, action, timeoutMs: hourMs });
      }
    },
    onResume() {},
  },

  Restock: {
    pacing: { batchSize: 1, wakesMax: 8, wakesPeriodMs: hourMs },
    subscriptions: {
      "low-stock": { key: ["sku"], operations: ["i", "u"], instructions: "Order more from the supplier." },
    },
    onWake: think,
  },

  Digest: {
    pacing: { batchWaitMs: 8_000, wakesMax: 3_000 },
    subscriptions: {
      "urgent-tickets": { key: ["id"], coalesce: true, instructions: "Keep the team's summary up to date." },
      "late-orders": { key: ["id"], coalesce: true, instructions: "Keep the depots' summary up to date." },
    },
    onWake: think,
  },
};
