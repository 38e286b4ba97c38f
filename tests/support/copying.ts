// An agent copies a result of 20,000 rows that keeps changing, and is killed twice on the way.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { replay } from "../postgres/replay.ts";
import { spawnSource } from "./child.ts";

export const rowCount = 20_000;
/** Half of the writes go to these, so that each changes many times before, during and after the load. */
const hotRowCount = 200;

/** The ID of a row to write. Some are past those that the result began with. */
export const pickId = (random) => Math.floor(random() * (random() < 0.5 ? hotRowCount : rowCount * 1.1));

const printed = (child, word) =>
  child.lines().flatMap((line) => (line.startsWith(`${word} `) ? [JSON.parse(line.slice(word.length))] : []));

/**
 * The rows are `{ id, version }`, and each write must raise the version. The writer is running already, and
 * `finishWriting` stops it and gives the result.
 */
export async function expectCopyThroughKills(scope, { options, env = {}, finishWriting }) {
  const file = join(scope.directory(), "changes");
  writeFileSync(file, "");
  const launch = (fate) =>
    spawnSource(scope, "tests/support/agents/copying-agent.ts", {
      args: [JSON.stringify({ ...options, file, ...fate })],
      env,
    });
  const untilKilled = async (child) => {
    expect(await child.exited, child.stderr).toEqual({ code: null, signal: "SIGKILL" });
    return child;
  };

  const first = await untilKilled(launch({ diesAtPage: 15 }));
  const firstPages = printed(first, "page");
  const [lane] = printed(first, "status")[0].lanes;
  expect(lane).toMatchObject({ state: "suspended", cause: "loading_rows", loadedRows: 14 * 500 });
  expect(readFileSync(file, "utf8")).toBe("");

  const second = await untilKilled(launch({ diesAtChanges: rowCount / 2 }));
  const secondPages = printed(second, "page");
  expect(secondPages[0].after).toBe(firstPages.at(-1).after);
  expect(secondPages[0].after).not.toBeNull();
  expect(BigInt(secondPages[0].sequence)).toBeGreaterThan(BigInt(firstPages[0].sequence));

  const third = launch({});
  const given = () => wakesIn(file).flat();
  await third.waitFor("every row", () => given().length > rowCount * 1.05, { withinMs: 120_000 });
  const result = await finishWriting();
  const differences = () => differencesOf(copyFrom(withoutRepeats(given())), result);
  await expect.poll(differences, { timeout: 100_000, interval: 1_000 }).toEqual({ extra: [], missing: [] });
  expect(printed(third, "page")).toEqual([]);

  const changes = withoutRepeats(given());
  // The second kill fell in a wake, which ran again.
  expect(changes.length).toBeLessThan(given().length);
  expect(stepsBackIn(changes)).toEqual([]);
  expect(replay(changes, "id")).toHaveLength(result.length);
  const initial = changes.filter(({ isInitial }) => isInitial);
  expect(new Set(initial.map(({ after }) => after.id)).size).toBe(initial.length);
  expect(initial.length).toBeGreaterThan(rowCount * 0.9);
  expect(new Set(changes.flatMap(({ op, isInitial }) => (isInitial ? [] : op)))).toEqual(new Set(["i", "u", "d"]));

  third.signal("SIGUSR2");
  const status = await third.waitFor("its status", () => printed(third, "status")[0]);
  expect(status).toMatchObject({ counts: { dead: 0, dropped: 0 }, gaps: { count: 0 }, lanes: [{ state: "ready" }] });
}

function wakesIn(file) {
  const lines = readFileSync(file, "utf8").split("\n").slice(0, -1);
  return lines.map((line) => JSON.parse(line));
}

/** As a handler would that passes on each change's key: the first of each counts. */
function withoutRepeats(changes) {
  const seen = new Set();
  return changes.filter(({ idempotencyKey }) => !seen.has(idempotencyKey) && seen.add(idempotencyKey));
}

function copyFrom(changes) {
  const rows = new Map(changes.map(({ before, after }) => [(after ?? before).id, after]));
  return [...rows.values()].filter(Boolean);
}

function stepsBackIn(changes) {
  const versions = new Map();
  return changes.filter(({ after }) => {
    if (!after) return false;
    const latest = versions.get(after.id) ?? -1;
    versions.set(after.id, after.version);
    return after.version <= latest;
  });
}

/** The first few, since a diff of two whole results would take minutes to print. */
function differencesOf(copy, result) {
  const [ours, theirs] = [copy, result].map((rows) => new Set(rows.map(({ id, version }) => `${id} at ${version}`)));
  const onlyIn = (some, others) => [...some].filter((row) => !others.has(row)).slice(0, 5);
  return { extra: onlyIn(ours, theirs), missing: onlyIn(theirs, ours) };
}
