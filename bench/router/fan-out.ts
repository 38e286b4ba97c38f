import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { agentInboxTopic } from "@drasi-agent-router/contracts";
import type { Scope } from "../../tests/support/scope.ts";
import { bundle } from "../../tests/support/bundle.ts";
import type { Report } from "../measure/report.ts";
import { interleave, repeatFor } from "../measure/rounds.ts";
import { median, medianRatio, percentile, sum } from "../measure/statistics.ts";
import { cpuMs, type Measured, peakMiB } from "../measure/usage.ts";
import type { Plan } from "./baselines.ts";
import { ceiling, type Load } from "./ceiling.ts";
import { eventSeries, rows } from "./events.ts";
import { describeWay, fastestWay } from "./fastest-way.ts";
import { agent, broker, type Sender, Stage } from "./stage.ts";

interface Shape {
  /** Also its query's ID. */
  readonly id: string;
  readonly title: string;
  readonly rows: number;
  readonly rowBytes?: number;
  readonly agents: number;
  readonly rounds: number;
  readonly wanted?: { readonly ofCeiling: number; readonly timesSequential?: number };
}

// By rising need for memory, because a sender's peak is that of its whole life.
// biome-ignore format: a table
const shapes: readonly Shape[] = [
  { id: "1x1", title: "1 row to 1 agent", rows: 1, agents: 1, rounds: 121 },
  { id: "10x1", title: "10 rows to 1 agent", rows: 10, agents: 1, rounds: 21 },
  { id: "1x100", title: "1 row to 100 agents", rows: 1, agents: 100, rounds: 121, wanted: { ofCeiling: 0.8, timesSequential: 2.5 } },
  { id: "1x1000", title: "1 row to 1,000 agents", rows: 1, agents: 1_000, rounds: 9 },
  { id: "1000x10", title: "1,000 rows to 10 agents", rows: 1_000, agents: 10, rounds: 21, wanted: { ofCeiling: 0.8, timesSequential: 15 } },
  { id: "100KB", title: "10 rows of 100 KB to 10 agents", rows: 10, rowBytes: 100_000, agents: 10, rounds: 9 },
  { id: "10000x10", title: "10,000 rows to 10 agents", rows: 10_000, agents: 10, rounds: 1 },
  { id: "1MB", title: "10 rows of 1 MB to 10 agents", rows: 10, rowBytes: 1_000_000, agents: 10, rounds: 3 },
];

const routerId = "bench/router";
const unwatched = "ours, no record or metrics";
/** The machine's speed drifts, so many short turns give a steadier ratio than a few long ones. */
const turnMs = 50;
/** Enough for V8 to have compiled a sender's path, as in any router that has been busy for a while. */
const warmUp = { events: 10_000, deliveries: 50_000 };
/** Senders that make a call for each delivery get the event cut to this many, or they would take minutes. */
const singleCallsMax = 1_000;

interface Contender {
  readonly process: Measured;
  readonly rows: number;
  readonly send: () => Promise<unknown>;
}

interface Turn {
  readonly timesMs: number[];
  readonly deliveries: number;
  readonly rate: number;
  /** Of the sender, the sidecar and Redis. */
  readonly cpuMs: number[];
}

interface Cast {
  readonly stage: Stage;
  readonly senders: Record<"sequential" | "ours" | "unwatched" | "replica" | "http" | "single", Sender>;
  startBaseline(plan: Plan): Promise<Sender>;
}

export async function run(scope: Scope, report: Report, filter: string): Promise<void> {
  const chosen = shapes.filter(({ id }) => filter === "" || filter.split(",").includes(id));
  if (chosen.length === 0) throw new Error(`The shapes are ${shapes.map(({ id }) => id).join(", ")}.`);
  const subscribers = Object.fromEntries(
    chosen.map(({ id, agents }) => [id, Array.from({ length: agents }, (_, index) => agent(index))]),
  );
  const stage = await Stage.open(scope, Object.keys(subscribers));
  const rules = Object.entries(subscribers).flatMap(([queryId, all]) =>
    all.map((subscriber) => ({ queryId, subscriber })),
  );
  await stage.storeRules(routerId, rules);
  const baselines = await bundle(scope, "bench/router/baselines.ts");
  function startBaseline(plan: Plan): Promise<Sender> {
    const path = join(scope.directory(), "plan.json");
    writeFileSync(path, JSON.stringify(plan));
    return stage.startSender([baselines, path]);
  }
  const { httpPort } = stage.sidecar;
  const senders = {
    sequential: await startBaseline({ sender: "sequential", httpPort, broker, routerId, subscribers }),
    ours: await stage.startRouter(routerId),
    unwatched: await stage.startRouter(routerId, { DECISIONS_MAX: "0", SERVE_METRICS: "false" }),
    replica: await stage.startRouter(routerId, { REPLICAS: "true" }),
    http: await stage.startRouter(routerId, { DAPR_GRPC_PORT: "" }),
    single: await stage.startRouter(routerId, { BULK_PUBLISH: "false" }),
  };
  for (const shape of chosen) {
    const { contenders, inboxes, way, close } = await prepare(shape, { stage, senders, startBaseline });
    const turns = Object.fromEntries(
      Object.entries(contenders).map(([name, each]) => [name, () => takeTurn(stage, each, inboxes)]),
    );
    // The first shape and those with a target wait for the compiler; the others only for connections.
    if (shape === chosen[0] || shape.wanted)
      for (const each of Object.values(contenders)) await warm(each, shape.agents);
    await stage.redis.command("DEL", ...inboxes);
    if (shape.rounds > 1) await interleave(1, turns);
    print(report, shape, { way, contenders, results: await interleave(shape.rounds, turns) });
    close();
  }
}

async function prepare(
  shape: Shape,
  cast: Cast,
): Promise<{ contenders: Record<string, Contender>; inboxes: string[]; way: string; close: () => void }> {
  const { stage, senders } = cast;
  const { httpPort, grpcPort } = stage.sidecar;
  const inboxes = Array.from({ length: shape.agents }, (_, index) => agentInboxTopic(routerId, agent(index)));
  function posting(sender: Sender, count = shape.rows): Contender {
    const next = eventSeries(shape.id, rows(count, shape.rowBytes));
    return { process: sender.process, rows: count, send: () => sender.post(next()) };
  }
  const ours = posting(senders.ours);

  // The ceiling sends the very bytes that the router did.
  await ours.send();
  const sent: Load["inboxes"][number][] = [];
  for (const topic of inboxes) sent.push({ topic, messages: await stage.redis.messages(topic) });
  await stage.collect(inboxes, shape.rows * shape.agents);
  const load = { httpPort, grpcPort, broker, inboxes: sent };
  const way = await fastestWay(load, () => stage.redis.command("DEL", ...inboxes));
  const bare = ceiling(load, way);

  const fewer = Math.min(shape.rows, Math.ceil(singleCallsMax / shape.agents));
  const contenders = {
    sequential: posting(senders.sequential, fewer),
    // With one agent an event is a single call, and taking it in over HTTP costs about as much again.
    ceiling:
      shape.agents === 1
        ? posting(await cast.startBaseline({ sender: "ceiling", httpPort, queryId: shape.id, load, way }))
        : { process, rows: shape.rows, send: bare.send },
    ours,
    ...(shape.wanted && { [unwatched]: posting(senders.unwatched) }),
    "ours, replica mode": posting(senders.replica),
    ...(shape.rows > 1 && {
      "ours, bulk over HTTP": posting(senders.http),
      "ours, bulk off": posting(senders.single, fewer),
    }),
  };
  // A sidecar hangs up on a connection that sends nothing for its first seconds.
  await contenders.ceiling.send();
  return { contenders, inboxes, way: describeWay(way), close: () => bare.close() };
}

async function warm({ send, rows }: Contender, agents: number): Promise<void> {
  for (let sent = 0; sent < warmUp.events && sent * rows * agents < warmUp.deliveries; sent++) await send();
}

async function takeTurn(stage: Stage, sender: Contender, inboxes: string[]): Promise<Turn> {
  const processes = [sender.process, stage.sidecar.process, stage.redis.process];
  const before = processes.map(cpuMs);
  const timesMs = await repeatFor(turnMs, sender.send);
  const used = processes.map((each, at) => cpuMs(each) - (before[at] ?? 0));
  const deliveries = timesMs.length * sender.rows * inboxes.length;
  await stage.collect(inboxes, deliveries);
  return { timesMs, deliveries, rate: (1000 * deliveries) / sum(timesMs), cpuMs: used };
}

function print(
  report: Report,
  shape: Shape,
  { way, contenders, results }: { way: string; contenders: Record<string, Contender>; results: Record<string, Turn[]> },
): void {
  const rates = (name: string): number[] => (results[name] ?? []).map(({ rate }) => rate);
  const lines = Object.entries(contenders).map(([name, contender]) => {
    const turns = results[name] ?? [];
    const timesMs = turns.flatMap((turn) => turn.timesMs);
    const eventMs = (rank: number): number | undefined =>
      contender.rows === shape.rows ? percentile(timesMs, rank) : undefined;
    const cpuUs = (at: number): number =>
      (1000 * sum(turns.map((turn) => turn.cpuMs[at] ?? 0))) / sum(turns.map((turn) => turn.deliveries));
    return {
      Sender: name,
      "Deliveries/s": median(rates(name)),
      "Of ceiling": medianRatio(rates(name), rates("ceiling")),
      "× sequential": medianRatio(rates(name), rates("sequential")),
      "p50 ms": eventMs(50),
      "p99 ms": eventMs(99),
      "CPU µs": cpuUs(0),
      "Sidecar µs": cpuUs(1),
      "Redis µs": cpuUs(2),
      "Peak MiB": contender.process === process ? undefined : peakMiB(contender.process),
    };
  });
  report.table(`**${shape.title}** (\`${shape.id}\`). Ceiling: ${way}.`, lines);
  const { ofCeiling, timesSequential } = shape.wanted ?? {};
  const oursOver = (name: string): number => medianRatio(rates("ours"), rates(name));
  if (ofCeiling) report.target(`${shape.title}, of the ceiling`, oursOver("ceiling"), { atLeast: ofCeiling });
  if (shape.wanted) report.target(`${shape.title}, with the record and metrics`, oursOver(unwatched), { atLeast: 0.9 });
  if (timesSequential)
    report.target(`${shape.title}, × sequential`, oursOver("sequential"), { atLeast: timesSequential });
}
