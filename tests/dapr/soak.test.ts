import { expect, test } from "vitest";
import { audit } from "../soak/audit.ts";
import { judgeHeap } from "../soak/memory.ts";
import { soak } from "../soak/soak.ts";
import { testScope } from "../support/index.ts";

test("with every kind of process killed under load, each change wakes both agents", { timeout: 480_000 }, async () => {
  const report = await soak(testScope(), { seconds: 45, seed: 1, kills: 8, rate: 50, brisk: true });
  const whole = { lost: [], dead: 0, changesUnderTwoKeys: 0, inGaps: 0 };
  expect(report).toMatchObject({
    kills: { router: 2, agent: 2, sidecar: 3, broker: 1 },
    agents: [whole, whole],
    stuck: [],
  });
  for (const { woken } of report.agents) expect(woken).toBeGreaterThanOrEqual(45 * 50);
});

test("the audit tells woken, dead and lost changes apart, and counts each kind of repeat", () => {
  const first = { idempotencyKey: "1", marks: ["woken"] };
  const evidence = {
    accepted: new Set(["woken", "dead", "sent", "unsent"]),
    routerTopic: ["dead"],
    inbox: ["woken", "woken", "sent"],
    agentTopic: [],
    deadLetters: ["dead"],
    wakes: [first, first, first, { ...first, idempotencyKey: "2" }],
  };
  expect(audit(evidence)).toEqual({
    woken: 1,
    dead: 1,
    lost: [
      { mark: "sent", lastSeen: "the inbox" },
      { mark: "unsent", lastSeen: "the inbound topic" },
    ],
    viaDeadLetterTopics: 1,
    inboxDuplicates: 1,
    wakes: 2,
    wakesRunTwice: 2,
    changesUnderTwoKeys: 1,
  });
});

test.for([
  { why: "warming up, and a backlog", heapsMiB: [20, 25, 28, 30, 30, 30, 30, 30, 90, 34], isFlat: true },
  { why: "a leak", heapsMiB: [26, 27, 28, 29, 30, 31, 33, 35, 36, 37], isFlat: false },
  { why: "a process that died", heapsMiB: [30, 30, 30, 30, 30, 30], isFlat: false },
])("a heap is judged flat or not: $why", ({ heapsMiB, isFlat }) => {
  const lines = heapsMiB.map((MiB, atMs) => `heap ${atMs} ${MiB * 2 ** 20}`);
  expect(judgeHeap(lines, { fromMs: 0, toMs: 10 }).isFlat).toBe(isFlat);
});
