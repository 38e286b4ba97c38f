import { sleep } from "@drasi-agent-router/runtime";
import { seededRandom } from "@drasi-agent-router/runtime/testing";
import { expect, test } from "vitest";
import { liveRig } from "../../../../tests/support/scripted-reaction.ts";

const sorted = (rows) => rows.map((row) => JSON.stringify(row)).sort();
const kinds = ["keyed", "equal rows", "templated", "reads without a sequence"];
// The last four are rare: a key held twice, a lost first notification, and a sequence reused across a gap.
const seeds = new Set([...Array(Number(process.env.SEEDS ?? 25)).keys(), 43, 163, 185, 523]);
const cases = kinds.flatMap((kind) => [...seeds].map((seed) => [kind, seed]));

/** A source whose view lags by up to 4 s, and whose notifications wait in a network. */
function world({ server, clock }, kind, random) {
  const below = (count) => Math.floor(random() * count);
  const views = [{ atMs: 0, rows: [], sequence: 0 }];
  const source = { rows: [], sequence: 0, inFlight: [], isHealthy: true, below };
  server.read = async () => {
    await sleep(clock, source.isHealthy ? 0 : below(300));
    const view = views.findLast(({ atMs }) => atMs <= clock.now());
    await sleep(clock, source.isHealthy ? 0 : below(600));
    if (!source.isHealthy && random() < 0.1) throw new Error("The view is down.");
    return { rows: view.rows, sequence: kind === "reads without a sequence" ? undefined : view.sequence };
  };
  function changeRow() {
    const row = { id: below(kind === "equal rows" ? 2 : 6), value: below(3) };
    const at = kind === "equal rows" ? below(2 * source.rows.length) : source.rows.findIndex(({ id }) => id === row.id);
    const before = source.rows[at];
    const after = before && random() < 0.4 ? undefined : row;
    source.rows = [...source.rows.filter((_, index) => index !== at), ...(after ? [after] : [])];
    return before && after ? ["updated", { before, after }] : [after ? "added" : "deleted", after ?? before];
  }
  source.publish = (count) => {
    const roll = random();
    const sequence = (source.sequence = roll < 0.04 ? 1 : source.sequence + (roll < 0.1 ? 0 : 1));
    for (let left = count; left > 0; left--) {
      const [operation, data] = changeRow();
      const meta = { sequence, last: left === 1, templated: kind === "templated" };
      const frame = server.frame("parcels", operation, meta.templated ? { id: 99 } : data, meta);
      if (server.subscribed.has("parcels")) source.inFlight.push(frame);
    }
    views.push({
      atMs: Math.max(views.at(-1).atMs, clock.now() + below(2) * below(4000)),
      rows: source.rows,
      sequence,
    });
  };
  source.arrive = (count) => server.write(source.inFlight.splice(0, count).join(""));
  return source;
}

test.each(cases)("the cached rows end equal to the truth (%s, seed %i)", async (kind, seed) => {
  const random = seededRandom(`${kind} ${seed}`);
  const mirror = new Map();
  let busyMs = 0;
  const slowly =
    (apply) =>
    (_, data, { templated }) => (templated || apply(data), busyMs && sleep(rig.clock, busyMs));
  const rig = await liveRig({
    queries: { parcels: kind === "equal rows" ? {} : { key: "id" } },
    limits: { bufferedPerQueryMax: 4 },
    onAdded: slowly((row) => mirror.set(row.id, row)),
    onUpdated: slowly(({ after }) => mirror.set(after.id, after)),
    onDeleted: slowly((row) => mirror.delete(row.id)),
  });
  const { server, client, clock } = rig;
  const source = world(rig, kind, random);
  await clock.until(client.subscribe("parcels"));

  source.isHealthy = false;
  for (let step = source.below(80); step >= 0; step--) {
    const roll = random();
    if (roll < 0.5) source.publish(1 + source.below(3));
    else if (roll < 0.8) source.arrive(source.below(12));
    else if (roll < 0.84) void client.read("parcels").catch(() => {});
    else if (roll < 0.88) busyMs = source.below(2) * 900;
    else if (roll < 0.92 && source.inFlight.length > 1) source.inFlight.shift();
    else if (roll < 0.96) {
      source.inFlight = [];
      server.hangUp();
    }
    await clock.advance(source.below(2) * source.below(3000));
  }
  source.isHealthy = true;
  busyMs = 0;
  source.arrive(Infinity);
  await rig.flush();
  await clock.advance(180_000);
  await rig.flush();

  const { rows, stale } = client.cached("parcels");
  expect({ rows: sorted(rows), stale }).toEqual({ rows: sorted(source.rows), stale: false });
  if (kind === "keyed") expect(sorted([...mirror.values()])).toEqual(sorted(source.rows));
  expect(client.status()).toMatchObject({ dispatcherFaults: 0, handlerFailures: [] });
});
