import { laneOf, queryIds } from "./names.ts";

const eventRowsMax = 100;
const segmentBytes = 16 * 1024;

/**
 * The second part of some runs, with no faults. Agent A's parcels get a backlog and are stuck, and every other lane must
 * go on meanwhile. The backlog arrives while the agents are paused, since a key that keeps changing as it is handled
 * cannot be told from a loop.
 */
export async function workOffBacklog(simulation) {
  const { clock, dice, cast, counts, scenario, handler, commands, observer } = simulation;
  const { isLarge, stuck, stuckMs = 30_000, isInBothLanes } = scenario.backlog;
  const stuckQueryIds = isInBothLanes ? queryIds : ["parcels"];
  counts.add(isLarge ? "large backlog" : "backlog");
  const forEachAgent = (command) =>
    clock.until(Promise.all(scenario.agents.map((each) => command(cast.up(each)[0].service))));
  for (const agent of scenario.agents) {
    for (const queryId of queryIds) {
      const operations = observer.subscriptions.liveIntent(agent, queryId)?.operations;
      if (!operations?.includes("u") || scenario.backlog.deletedKeys)
        await clock.until(commands.subscribe(agent, queryId, ["i", "u", "d"]));
    }
  }
  await forEachAgent((agent) => agent.pause());
  for (const queryId of stuckQueryIds) await emitBacklog(simulation, queryId);
  await clock.advance(2_000);
  if (stuck !== "none") for (const queryId of stuckQueryIds) handler.outages.set(laneOf("A", queryId), stuck);
  await forEachAgent((agent) => agent.resume());

  // A large backlog is given time to fill the budget and the list of waiting wakes.
  await clock.advance(isLarge ? stuckMs : 0);
  for (let round = 0; round < 2 && !isInBothLanes && !observer.violation; round++) {
    await clock.advance(dice.below(4_000));
    await expectProgress(simulation, ["vans"]);
  }
  // Whoever takes over must read the backlog for itself.
  if (dice.chance(0.3)) cast.crash(dice.pick(cast.up("A")).backend);
  handler.outages.clear();
}

async function emitBacklog({ clock, scenario, source }, queryId) {
  const { changes, keys, isScattered, deletedKeys = 0 } = scenario.backlog;
  // These rows come and go while they wait, so that `coalesce` lets all their changes go.
  const emitOfDeleted = (op) =>
    source.emit(
      queryId,
      Array.from({ length: deletedKeys }, (_, id) => ({ id: `backlog ${id}`, op })),
    );
  if (deletedKeys > 0) await emitOfDeleted("i");
  const rowsMax = isScattered ? 1 : eventRowsMax;
  for (let from = 0; from < changes; from += rowsMax) {
    const ids = Array.from({ length: Math.min(rowsMax, changes - from) }, (_, index) => (from + index) % keys);
    await source.emit(
      queryId,
      ids.map((id) => ({ id: `backlog ${id}`, op: "u" })),
    );
    if (!isScattered) continue;
    await source.emit("vans", [{ id: `filler ${from}`, op: "u", noteLength: segmentBytes }]);
    await clock.settle();
  }
  if (deletedKeys > 0) await emitOfDeleted("d");
}

/** Sends a change of a new key to each of these queries, and waits for every lane that is owed it. */
export async function expectProgress({ clock, counts, scenario, source, observer }, healthyQueryIds) {
  for (const queryId of healthyQueryIds) {
    const [n] = await source.emit(queryId, [{ id: `probe ${counts.add("progress probe")}`, op: "u" }]);
    const { priority } = scenario.handling[queryId];
    for (const agent of scenario.agents)
      observer.progress.watch({ lane: laneOf(agent, queryId), n, priority }, clock.monotonic());
  }
  while (observer.progress.check(clock.monotonic())) await clock.advance(500);
}
