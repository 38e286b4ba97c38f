import { manualClock, memoryWorld } from "@drasi-agent-router/runtime/testing";
import { expect, test } from "vitest";
import { digest } from "../digest.ts";
import { readSettings } from "../settings.ts";
import { Fingerprints } from "./fingerprints.ts";
import { SeenStore } from "./seen-store.ts";

const defaults = readSettings({ onWake() {} }).duplicates;

function setUp(memory = defaults) {
  const clock = manualClock();
  const world = memoryWorld({ clock });
  let journalId = 0;
  async function open() {
    const seen = new SeenStore({ inbox: "inbox", backend: world.backend() });
    const fingerprints = new Fingerprints(seen, memory);
    await fingerprints.catchUp();
    /** Gives how many of the changes were known. */
    const offer = async (from, count = 1) => {
      const read = (_, n) => ({ entry: { id: journalId++ }, record: { fingerprint: digest(`${from + n}`) } });
      const { size } = fingerprints.duplicatesAmong(Array.from({ length: count }, read));
      await fingerprints.store();
      return size;
    };
    return { seen, fingerprints, offer };
  }
  const storedBytes = async () => {
    const documents = await Promise.all(world.state.keys().map((key) => world.state.get(key)));
    return documents.reduce((sum, { value }) => sum + value.length, 0);
  };
  return { clock, world, open, storedBytes };
}

test("a copy 100,000 changes late is known, after a restart too, and what is kept stops growing", async () => {
  const { world, open, storedBytes } = setUp();
  const first = await open();
  for (let from = 0; from < 200_000; from += 500) await first.offer(from, 500);
  expect(await first.offer(99_999)).toBe(1);
  expect(await storedBytes()).toBeLessThan(5 * 2 ** 20);

  let reads = 0;
  const stopCounting = world.intercept((_, go) => (reads++, go()));
  const second = await open();
  stopCounting();
  expect(reads).toBeLessThan(300);
  expect(await second.offer(80_000, 500)).toBe(500);
  expect([await first.offer(79_000), await second.offer(78_000)]).toEqual([0, 0]);
}, 120_000);

test("a replica that seldom holds the journal forgets what the others have", async () => {
  const { open } = setUp({ ...defaults, countMax: 1_000 });
  const [busy, seldom] = [await open(), await open()];
  for (let from = 0; from < 10_000; from += 500) {
    await busy.offer(from, 500);
    await seldom.fingerprints.catchUp();
  }
  expect([await seldom.offer(9_000, 500), await seldom.offer(0, 500)]).toEqual([500, 0]);
});

test("pages of one change leave the store by count, and by age", async () => {
  const { clock, open } = setUp({ countMax: 600, ageMsMax: 60_000 });
  const { seen, offer } = await open();
  for (let change = 0; change < 1_200; change++) await offer(change);
  expect(seen.queue.totals.items).toBe(700);
  await clock.advance(60_000);
  expect([await offer(1_199), await offer(1_199), seen.queue.totals.items]).toEqual([0, 1, 1]);
});
