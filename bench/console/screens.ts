import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { type Client, type ConsoleApi, createConsoleClient } from "@drasi-agent-router/admin";
import { agentInboxTopic } from "@drasi-agent-router/contracts";
import { embedded } from "@drasi-agent-router/runtime/backends";
import { bundle } from "../../tests/support/bundle.ts";
import { Child } from "../../tests/support/child.ts";
import { freePort, type Scope } from "../../tests/support/scope.ts";
import type { Report } from "../measure/report.ts";
import { interleave, repeatFor, timeMs } from "../measure/rounds.ts";
import { median, medianRatio, sum } from "../measure/statistics.ts";
import { cpuMs, peakMiB } from "../measure/usage.ts";
import { eventRequest, eventSeries, rows } from "../router/events.ts";
import { agent } from "../router/stage.ts";
import { Wire } from "../router/wire.ts";
import { type Deployment, routed, routerId, type Size, storeDeployment } from "./deployment.ts";

const sizes = {
  demo: { queries: 3, agents: 5, waiting: 100 },
  large: { queries: 100, agents: 1_000, waiting: 100_000 },
} as const satisfies Record<string, Size>;

interface Served {
  readonly process: Child;
  readonly api: Client<ConsoleApi>;
  readonly port: number;
  readonly path: string;
}

interface Turn {
  readonly count: number;
  readonly ms: number;
  readonly cpuMs: number;
}

type Screen = (api: Client<ConsoleApi>, agent: string) => Promise<unknown>;

const query = { query_id: "query-0" };

/** The calls that each screen makes when it opens. */
const screens: Record<string, Screen> = {
  Overview: (api) => api.overview(),
  Query: (api) => Promise.all([api.query(query), api.queryRows(query), api.queryChanges(query)]),
  async Row(api) {
    const { agents } = await api.story({ ...query, key: { parcelId: "9007199254740993" } });
    const isTold = agents.length === 5 && agents.every(({ steps }) => steps.some(({ stage }) => stage === "agent"));
    if (!isTold) throw new Error(`The story lacks an agent: ${JSON.stringify(agents)}`);
  },
  async Agent(api, agent) {
    if (!(await api.agent({ agent })).status?.waiting) throw new Error(`${agent} has nothing waiting.`);
  },
  "Needs you": (api) => api.needsYou(),
  "What if": (api, agent) => api.settings({ ...query, agent }),
};

const pollMs = 2_000;
/** Longer than consoles share an answer. */
const unsharedMs = 1_050;

export async function run(scope: Scope, report: Report, filter: string): Promise<void> {
  const command = await bundle(scope, "apps/cli/src/main.ts");
  const files = { demo: await storeDeployment(scope, sizes.demo), large: await storeDeployment(scope, sizes.large) };
  const copy = { ...files.large, path: join(scope.directory(), "drasi.db") };
  copyFileSync(files.large.path, copy.path);
  const demo = await serve(scope, [command, "serve", "--console"], files.demo);
  const large = await serve(scope, [command, "serve", "--console"], files.large);
  const readMs = await timeMs(() => expectAllRead(large, sizes.large));
  await expectAllRead(demo, sizes.demo);
  if (filter !== "routing") await firstData(report, { demo, large });
  await demo.process.kill();
  if (filter !== "screens")
    await routing(scope, report, { large, alone: await serve(scope, [command, "serve"], copy) });
  report.table("The large router, with its console.", [
    { "Seconds to read every agent": readMs / 1000, "Peak MiB": peakMiB(large.process) },
  ]);
}

async function serve(scope: Scope, words: string[], { path, queryFolder }: Deployment): Promise<Served> {
  const port = await freePort();
  const args = [...words, "--embedded", path, "--queries", queryFolder, "--rows-from", "events", "--port", `${port}`];
  const child = new Child(scope, process.execPath, { args, env: { ADMIN_TOKEN: undefined } });
  await child.waitForLine(words.includes("--console") ? "The console is open." : " is ready.");
  const wire = new Wire(port);
  await wire.send(eventRequest(query.query_id, rows(5), 1_000_000)).finally(() => wire.close());
  return { process: child, api: createConsoleClient(`http://127.0.0.1:${port}/console`), port, path };
}

async function expectAllRead({ process, api }: Served, size: Size): Promise<void> {
  const isRead = async (): Promise<boolean> => {
    const { is_complete, totals } = await api.overview();
    return is_complete && totals.waiting >= size.waiting && totals.rules > size.agents * size.queries;
  };
  await process.waitFor("every agent to be read", () => setTimeout(200).then(isRead), { withinMs: 120_000 });
}

function agentName(index: number): string {
  return Object.values(agent(index)).join("/");
}

/** No answer is a shared one. Each round opens other agents, so that in the large file they are in no cache either. */
async function firstData(report: Report, served: Record<keyof typeof sizes, Served>): Promise<void> {
  const times = Object.entries(screens).map(([name, open]) => ({
    name,
    open,
    demo: [] as number[],
    large: [] as number[],
  }));
  for (let round = 0, opened = 0; round < 15; round++) {
    await setTimeout(unsharedMs);
    for (const screen of times) {
      for (const size of round % 2 ? (["demo", "large"] as const) : (["large", "demo"] as const)) {
        const name = agentName(opened % sizes[size].agents);
        screen[size].push(await timeMs(() => screen.open(served[size].api, name)));
      }
      opened++;
    }
  }
  report.table(
    "Milliseconds to each screen's first data.",
    times.map(({ name, demo, large }) => ({
      Screen: name,
      "Demo median": median(demo),
      "Large median": median(large),
      "Demo, first ever": demo[0],
      "Large, first ever": large[0],
    })),
  );
  for (const { name, demo, large } of times) {
    report.target(`${name}: first data, large over demo`, medianRatio(large, demo), { atMost: 3 });
  }
}

/** One-row events to one recipient, one after another, so that any time which the console takes is lost to routing. */
async function routing(scope: Scope, report: Report, routers: { large: Served; alone: Served }): Promise<void> {
  const inbox = agentInboxTopic(routerId, routed.subscriber);

  function contender({ port, path, api, process }: Served, consoles: readonly Screen[]): () => Promise<Turn> {
    const [wire, file, next] = [new Wire(port), embedded({ path }), eventSeries(routed.queryId, rows(1))];
    scope.defer(() => (wire.close(), file.close()));
    return async () => {
      const cpuBefore = cpuMs(process);
      const polls = consoles.map(async (open, index) => {
        await setTimeout((index * pollMs) / consoles.length);
        await Promise.all([open(api, agentName(0)), api.overview()]);
      });
      let count = 0;
      const ms = await timeMs(async () => (count = (await repeatFor(pollMs, () => wire.send(next()))).length));
      await Promise.all(polls);
      const usedMs = cpuMs(process) - cpuBefore;
      if ((await file.topics?.purge(inbox)) !== count) throw new Error("The inbox lacks some of the events.");
      return { count, ms, cpuMs: usedMs };
    };
  }

  const turns = {
    alone: contender(routers.alone, []),
    watched: contender(routers.large, Object.values(screens).slice(0, 5)),
  };
  await interleave(1, turns);
  const { alone, watched } = await interleave(8, turns);
  // The console's poll comes only in some turns, so a median would leave it out.
  const total = (turns: Turn[], figure: keyof Turn): number => sum(turns.map((turn) => turn[figure]));
  const rate = (turns: Turn[]): number => (1000 * total(turns, "count")) / total(turns, "ms");
  report.table(
    "Routing, in the large file.",
    Object.entries({ "No console": alone, "Five consoles open": watched }).map(([name, turns]) => ({
      Router: name,
      "Events a second": rate(turns),
      "CPU µs an event": (1000 * total(turns, "cpuMs")) / total(turns, "count"),
    })),
  );
  report.target("Percent of routing lost to five consoles", 100 * (1 - rate(watched) / rate(alone)), { atMost: 5 });
}
