import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { seededRandom } from "../../packages/runtime/src/testing/seeded-random.ts";
import { packedEvent } from "../support/cluster.ts";
import { eventually } from "../support/eventually.ts";
import type { Scope } from "../support/scope.ts";
import { audit, markOf } from "./audit.ts";
import { gatherEvidence, missedBy, settle } from "./evidence.ts";
import { startFleet } from "./fleet.ts";
import { killAndRevive } from "./kills.ts";
import { judgeHeap } from "./memory.ts";

export interface SoakOptions {
  readonly seconds: number;
  readonly seed: number;
  readonly kills: number;
  /** Changes a second. Each is a delivery to both agents. */
  readonly rate: number;
  readonly brisk?: boolean;
  /** Sidecars give up after this many retries, which those of `deploy/` never do. */
  readonly retries?: number;
  /** A folder for the output of each process that is alive at the end. */
  readonly logs?: string;
  readonly say?: (line: string) => void;
}

const eventRowsMax = 30;
const heapSamples = 60;

export async function soak(scope: Scope, { seconds, seed, rate, say = () => {}, ...options }: SoakOptions) {
  const lengthMs = seconds * 1_000;
  const { brisk, retries, logs } = options;
  const fleet = await startFleet(scope, { brisk, retries, sampleMs: Math.max(2_000, lengthMs / heapSamples) });
  say("Everything is running.");
  const fromMs = Date.now();
  const [acknowledged, kills] = await Promise.all([
    publishLoad(fleet.drasi, { changes: seconds * rate, rate, random: seededRandom(seed) }),
    killAndRevive(fleet, { count: options.kills, lengthMs, random: seededRandom(seed + 1), say }),
  ]);
  const toMs = Date.now();
  say("Healed. Waiting for the queues to empty.");
  const stuck = await settle(fleet);
  for (const { name, process, sidecar } of logs ? fleet.pods : []) {
    writeFileSync(join(logs, `${name}.log`), process.output);
    writeFileSync(join(logs, `${name} sidecar.log`), sidecar.process.output);
  }
  const agents = [];
  for (const agent of fleet.agents) {
    const audited = audit(await gatherEvidence(fleet, agent, acknowledged));
    agents.push({ name: agent.subscriber.agent_name, ...audited, inGaps: await missedBy(fleet, agent) });
  }
  const heaps = fleet.witnesses.map(({ name, process }) => ({ name, ...judgeHeap(process.lines(), { fromMs, toMs }) }));
  return { loadSeconds: Math.round((toMs - fromMs) / 1_000), kills, agents, heaps, stuck };
}

/** Like Drasi, it sends one event at a time, each until the broker takes it. Half have one row. */
async function publishLoad(drasi, { changes, rate, random }) {
  const acknowledged: string[] = [];
  const beganMs = performance.now();
  for (let sequence = 1; acknowledged.length < changes; sequence++) {
    const length = random() < 0.5 ? 1 : Math.ceil(random() * eventRowsMax);
    const rows = Array.from({ length }, (_, position) => ({ parcelId: position, mark: markOf(sequence, position) }));
    await setTimeout(Math.max(0, beganMs + (1_000 * acknowledged.length) / rate - performance.now()));
    await eventually(() => drasi.publish(packedEvent(sequence, rows)).then(() => true), { withinMs: 120_000 });
    acknowledged.push(...rows.map(({ mark }) => mark));
  }
  return acknowledged;
}
