import { join } from "node:path";
import { agentInboxTopic } from "@drasi-agent-router/contracts";
import { Histories, type PackedEvent, readPackedEvent, wrapPackedEvent } from "@drasi-agent-router/reaction";
import { silentLogger } from "@drasi-agent-router/runtime";
import { embedded } from "@drasi-agent-router/runtime/backends";
import type { Scope } from "../../tests/support/scope.ts";
import type { Report } from "../measure/report.ts";
import { interleave, repeatFor, timeMs } from "../measure/rounds.ts";
import { median, medianRatio, sum } from "../measure/statistics.ts";
import { eventSeries, packedEventJson, row, rows } from "../router/events.ts";
import { agent, type Sender, Stage } from "../router/stage.ts";

const routerId = "bench/router";
const shapes = [
  { title: "one-row events", rowCount: 1, wanted: 1 / 4 },
  { title: "1,000-row events", rowCount: 1_000, wanted: 2 / 3 },
];

export async function run(scope: Scope, report: Report, filter: string): Promise<void> {
  if (filter !== "find") await routing(scope, report);
  if (filter !== "routing") await finding(scope, report);
}

/** Two routers on one sidecar send each row to one agent. Only one keeps a history. */
async function routing(scope: Scope, report: Report): Promise<void> {
  const stage = await Stage.open(scope, ["q"]);
  await stage.storeRules(routerId, [{ queryId: "q", subscriber: agent(0) }]);
  const inboxes = [agentInboxTopic(routerId, agent(0))];
  const [plain, keeping] = [await stage.startRouter(routerId), await stage.startRouter(routerId, { HISTORY: "7d" })];
  const lines = [];
  for (const { title, rowCount, wanted } of shapes) {
    const next = eventSeries("q", rows(rowCount));
    const turnOf = (sender: Sender) => async (): Promise<number> => {
      const timesMs = await repeatFor(200, () => sender.post(next()));
      await stage.collect(inboxes, timesMs.length * rowCount);
      return (1000 * timesMs.length * rowCount) / sum(timesMs);
    };
    const turns = { plain: turnOf(plain), keeping: turnOf(keeping) };
    await interleave(10, turns);
    const rates = await interleave(31, turns);
    const ratio = medianRatio(rates.keeping, rates.plain);
    lines.push({ Events: title, "Rows/s": median(rates.plain), "With history": median(rates.keeping), Ratio: ratio });
    report.target(`With history, ${title}, of the rate without`, ratio, { atLeast: wanted });
  }
  report.table("Routing to one agent, on Dapr and Redis.", lines);
}

/** Each history is in a SQLite file of its own, and was written in events of ten rows, a second apart. */
async function finding(scope: Scope, report: Report): Promise<void> {
  const [small, large] = [await filled(scope, 10_000), await filled(scope, 1_000_000)];
  const times = await interleave(41, { small: small.find, large: large.find });
  report.table("Finding a time and reading the next change, and looking through it all for one row.", [
    { Changes: 10_000, "Find ms": median(times.small), "Row ms": await small.search() },
    { Changes: 1_000_000, "Find ms": median(times.large), "Row ms": await large.search() },
  ]);
  report.target("Finding a time in 1,000,000 changes, × 10,000", medianRatio(times.large, times.small), { atMost: 2 });
}

async function filled(scope: Scope, count: number): Promise<Record<"find" | "search", () => Promise<number>>> {
  const storage = embedded({ path: join(scope.directory(), "history.db") });
  const registration = storage.register({ subscriptions: [], routes: [] });
  await registration.start();
  scope.defer(() => registration.stop(async () => {}));
  const settingsOf = (): { keepMs: number; bytesMax: number } => ({ keepMs: 1e10, bytesMax: 256 * 1024 ** 2 });
  const history = new Histories({
    storage,
    log: silentLogger,
    owner: "bench",
    settingsOf,
    keyOf: () => ["parcelId"],
  }).of("q");
  if (!history) throw new Error("The query keeps no history.");
  const [start, events] = [Date.now() + 60_000, count / 10];
  for (let first = 0; first < events; first += 20) {
    const appends = Array.from({ length: 20 }, (_, index) => first + index).map((sequence) => {
      const added = Array.from({ length: 10 }, (_, index) => row(sequence * 10 + index));
      const message = wrapPackedEvent({ id: "1", queryId: "q", json: packedEventJson("q", added, sequence) });
      return history.append(readPackedEvent(Buffer.from(message), "q") as PackedEvent, {
        at: start + sequence * 1_000,
      });
    });
    await Promise.all(appends);
  }
  let finds = 0;
  const findOne = async (): Promise<void> => {
    const sequence = (finds++ * 7_919) % events;
    const { changes } = await history.read(await history.cursorAt(start + sequence * 1_000), { changesMax: 1 });
    if (changes[0]?.sequence !== `${sequence}`)
      throw new Error(`Wanted event ${sequence}, got ${changes[0]?.sequence}.`);
  };
  return {
    find: async () => median(await repeatFor(30, findOne)),
    search: () =>
      timeMs(async () => {
        const kinds = [];
        for await (const { kind } of (await history.search({ parcelId: "9007199254740993" })).found) kinds.push(kind);
        if (kinds.join() !== "change") throw new Error("The first row was not found once.");
      }),
  };
}
