import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Child } from "../../tests/support/child.ts";
import { eventually } from "../../tests/support/eventually.ts";
import { RawClient, uriOf } from "../../tests/support/mcp-gateway.ts";
import { freePort, type Scope } from "../../tests/support/scope.ts";
import { bundle } from "../../tests/support/bundle.ts";
import type { Report } from "../measure/report.ts";
import { interleave, repeatFor } from "../measure/rounds.ts";
import { median, medianRatio, percentile, sum } from "../measure/statistics.ts";
import { cpuMs, peakMiB } from "../measure/usage.ts";
import { eventSeries, rows } from "../router/events.ts";
import { httpPost, Wire } from "../router/wire.ts";
import { Audience } from "./audience.ts";
import { measureReads } from "./reads.ts";
import type { ServerPlan } from "./server.ts";

const clients = 1000;
const eventSizes = [1, 100, 1000];

interface Server {
  readonly process: Child;
  readonly url: string;
  readonly wire: Wire;
  readonly audience: Audience;
}

/** One event, as each server is told of it. */
interface Load {
  readonly changes: number;
  /** What a client receives. */
  readonly bytes: number;
  readonly ours: () => Promise<unknown>;
  readonly bare: () => Promise<unknown>;
}

/** `mcp:reads` and `mcp:notifications` run one part. */
export async function run(scope: Scope, report: Report, filter: string): Promise<void> {
  if (!["", "reads", "notifications"].includes(filter)) throw new Error("The parts are reads and notifications.");
  if (filter !== "notifications") await measureReads(scope, report);
  if (filter !== "reads") await measureNotifications(scope, report);
}

async function measureNotifications(scope: Scope, report: Report): Promise<void> {
  const [program, directory] = [await bundle(scope, "bench/mcp/server.ts"), scope.directory()];
  async function start(kind: ServerPlan["kind"]): Promise<Server> {
    const plan: ServerPlan = { kind, directory, port: await freePort(), eventsPort: await freePort() };
    const child = new Child(scope, process.execPath, { args: [program, JSON.stringify(plan)] });
    await child.waitForLine("ready");
    const wire = new Wire(kind === "ours" ? plan.eventsPort : plan.port);
    scope.defer(() => wire.close());
    return { process: child, url: `http://127.0.0.1:${plan.port}`, wire, audience: new Audience(scope, plan.port) };
  }
  const servers = { ours: await start("ours"), bare: await start("bare") };
  const { ours, bare } = servers;
  let [sent, sequence] = [0, 1_000_000_000];
  const loads: Load[] = [];
  for (const changes of eventSizes) {
    const request = eventSeries("parcels", rows(changes))();
    const at = request.indexOf('"sequence":') + '"sequence":'.length;
    const send = (): Promise<string> => {
      sent += changes;
      request.write(`${sequence++}`, at);
      return ours.wire.send(request);
    };
    const text = await capture(ours, send, changes);
    writeFileSync(join(directory, `${changes}`), text);
    // A stream's index grows, and with it the text, so this is the least. Its very end may come in a later read.
    const bytes = text.length - 64;
    loads.push({ changes, bytes, ours: send, bare: () => bare.wire.send(httpPost(`/${changes}`, "")) });
  }
  for (let count = 0; count < clients; count++) {
    const { headers } = await new RawClient(ours.url).join("parcels");
    await Promise.all([ours, bare].map(({ audience }) => audience.join(String(headers["mcp-session-id"]))));
  }

  await compareThroughput(report, servers, loads);
  await compareStall(report, ours, loads[0] as Load);
  const renders = Number(await ours.wire.send(httpPost("/renders", ""))) - fillerRows * fillerEvents;
  report.target("Renders a change, at most", renders / sent, { atMost: 1 });
  report.target("Peak MiB, 1,000 MCP clients", peakMiB(ours.process), { atMost: 512 });
}

/** The very text that our server sends for the event, for the baseline to send too. */
async function capture(ours: Server, send: () => Promise<unknown>, changes: number): Promise<string> {
  const client = await new RawClient(ours.url).join("parcels");
  const { events } = await client.open();
  await send();
  await eventually(() => events.length === changes);
  await client.send("DELETE");
  return events.map(({ id, data }) => `event: message\ndata: ${data}\nid: ${id}\n\n`).join("");
}

async function compareThroughput(
  report: Report,
  servers: Record<"ours" | "bare", Server>,
  loads: Load[],
): Promise<void> {
  const lines = [];
  for (const load of loads) {
    const turn = (name: "ours" | "bare") => async () => {
      const { audience, process } = servers[name];
      const cpuBefore = cpuMs(process);
      const timesMs = await repeatFor(400, () => audience.hear(load[name], load.bytes));
      const thousands = 1000 * timesMs.length * load.changes * clients;
      return { wall: thousands / sum(timesMs), cpu: thousands / (cpuMs(process) - cpuBefore) };
    };
    const turns = { ours: turn("ours"), bare: turn("bare") };
    await interleave(1, turns);
    const results = await interleave(7, turns);
    const figures = (name: "ours" | "bare", figure: "wall" | "cpu"): number[] =>
      results[name].map((each) => each[figure]);
    const ratio = (figure: "wall" | "cpu"): number => medianRatio(figures("ours", figure), figures("bare", figure));
    lines.push({
      "Rows an event": load.changes,
      "Ours, a second": median(figures("ours", "wall")),
      "Bare, a second": median(figures("bare", "wall")),
      Ratio: ratio("wall"),
      "Ratio by server CPU": ratio("cpu"),
    });
    report.target(`MCP throughput over bare SSE, ${load.changes}-row events`, ratio("wall"), { atLeast: 0.5 });
  }
  report.table("Notifications received by 1,000 clients of one templated query.", lines);
}

const [fillerRows, fillerEvents] = [5000, 8];

/** A second query, which only the stalled client hears, fills its socket and then overflows its buffer. */
async function compareStall(report: Report, ours: Server, load: Load): Promise<void> {
  const client = await new RawClient(ours.url).join("filler");
  const { response, events } = await client.open();
  response.pause();
  const nextFiller = eventSeries("filler", rows(fillerRows, 1024));
  for (let count = 0; count < fillerEvents; count++) await ours.wire.send(nextFiller());
  const turn = (method: string) => async () => {
    await client.call(method, { uri: uriOf("parcels") });
    const waitsMs: number[][] = [];
    for (let count = 0; count < 10; count++) waitsMs.push(await ours.audience.hear(load.ours, load.bytes));
    return percentile(waitsMs.flat(), 99);
  };
  const { without, beside } = await interleave(41, {
    without: turn("resources/unsubscribe"),
    beside: turn("resources/subscribe"),
  });
  response.resume();
  await eventually(() => events.some(({ data }) => data.includes('"gap":true')));
  report.table("From a one-row event's sending to its arrival at the other 1,000.", [
    { "Stalled clients of the query": 0, "p99 ms": median(without) },
    { "Stalled clients of the query": 1, "p99 ms": median(beside) },
  ]);
  report.target("MCP p99 beside a stalled client, over without", medianRatio(beside, without), { atMost: 1.2 });
}
