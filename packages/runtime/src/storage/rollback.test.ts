import { expect, test } from "vitest";
import { z } from "zod";
import { sleep } from "../ports/clock.ts";
import { manualClock, memoryWorld, seededRandom } from "../testing/index.ts";
import { SharedDocument } from "./shared-document.ts";

const format = { name: "list", version: 1, schema: z.object({ words: z.array(z.string()) }) };

function setUp() {
  const clock = manualClock();
  const world = memoryWorld({ clock });
  const open = (told = [], options = {}) =>
    new SharedDocument({
      storage: world.backend(),
      key: "list",
      format,
      initial: () => ({ words: [] }),
      onContent: ({ words }) => told.push(words.join()),
      onRollback: () => told.push("rollback"),
      ...options,
    });
  const add = (document, word) => document.update((draft) => draft.words.push(word));
  /** Resolves with a function that puts the document back as it is now. */
  async function snapshot() {
    const then = await world.state.get("list");
    return async () => {
      await world.state.delete("list");
      if (then) await world.state.put("list", then.value, undefined);
    };
  }
  /** Lets the next call of this kind take effect, and holds its answer until the returned function is called. */
  function holdAnswer(kind) {
    let release;
    const released = new Promise((resolve) => (release = resolve));
    const remove = world.intercept(async (call, proceed) => {
      if (call.kind !== kind) return proceed();
      remove();
      const answer = await proceed();
      await released;
      return answer;
    });
    return release;
  }
  return { clock, world, open, add, snapshot, holdAnswer };
}

test.each([
  ["a lower revision", ["a"], [], "a"],
  ["a missing key", [], [], ""],
  ["the same revision by another writer", ["a"], ["x"], "a,x"],
  ["a higher revision that does not descend from ours", ["a"], ["x", "y", "z"], "a,x,y,z"],
])("%s is a rollback, told once and before the older content", async (_, kept, since, expected) => {
  const { open, add, snapshot } = setUp();
  const told = [];
  const document = open(told);
  for (const word of kept) await add(document, word);
  const restore = await snapshot();
  await add(document, "lost");
  await restore();
  for (const word of since) await add(open(), word);
  told.length = 0;
  await Promise.all([document.read(), document.read()]);
  expect(told[0]).toBe("rollback");
  expect(new Set(told.slice(1))).toEqual(new Set([expected]));
});

test("a change is applied only after the rollback and the older content have been told", async () => {
  const { open, add, snapshot } = setUp();
  const told = [];
  const document = open(told);
  await add(document, "a");
  const restore = await snapshot();
  await add(document, "lost");
  await restore();
  await document.update((draft) => (told.push("change"), draft.words.push("b")));
  expect(told).toEqual(["a", "a,lost", "rollback", "a", "change", "a,b"]);
});

test("an answer from before the rollback does not bring the lost content back", async () => {
  const { clock, open, add, snapshot, holdAnswer } = setUp();
  const told = [];
  const document = open(told);
  const restore = await snapshot();
  await add(document, "lost");
  const release = holdAnswer("get");
  const slow = document.read();
  await clock.settle();
  await restore();
  await document.read();
  release();
  expect(await slow).toEqual({ words: [] });
  expect(told).toEqual(["lost", "rollback", "", "", ""]);
});

test("a write that is lost before its answer comes is made again, once", async () => {
  const { clock, open, add, snapshot, holdAnswer } = setUp();
  const told = [];
  const document = open(told);
  const restore = await snapshot();
  await add(document, "lost");
  const release = holdAnswer("put");
  const adding = add(document, "mine");
  await clock.settle();
  await restore();
  await document.read();
  release();
  await adding;
  expect(await open().read()).toEqual({ words: ["mine"] });
  expect(told).toEqual(["lost", "rollback", "", "", "mine"]);
});

test("a rollback between a change's read and its write does not fail the change", async () => {
  const { clock, open, add, snapshot, holdAnswer } = setUp();
  const document = open();
  await add(document, "a");
  const restore = await snapshot();
  await add(document, "lost");
  const release = holdAnswer("get");
  const adding = add(document, "b");
  await clock.settle();
  await restore();
  release();
  await adding;
  expect(await open().read()).toEqual({ words: ["a", "b"] });
});

test("more writes by others than a document keeps tokens for are no rollback", async () => {
  const { open, add } = setUp();
  const told = [];
  const [document, other] = [open(told), open()];
  await add(document, "a");
  for (let n = 0; n < 40; n++) await add(other, "x");
  expect((await document.read()).words).toHaveLength(41);
  expect(told).not.toContain("rollback");
});

test.each([1, 2, 3, 4, 5, 6, 7, 8])(
  "racing reads, lost answers and late puts raise no alarm (seed %i)",
  async (seed) => {
    const { clock, world, open, add } = setUp();
    const random = seededRandom(seed);
    const pause = () => sleep(clock, random() * 20);
    world.intercept(async (call, proceed) => {
      await pause();
      if (call.kind === "put" && random() < 0.2) {
        clock.setTimer(random() * 200, () => void proceed().catch(() => {}));
        throw new Error("timeout");
      }
      const answer = await proceed();
      await pause();
      if (call.kind === "put" && random() < 0.1) throw new Error("lost");
      return answer;
    });
    const told = [[], [], []];
    const confirmed = [];
    const work = told
      .map((each) => open(each))
      .flatMap((document, replica) =>
        Array.from({ length: 40 }, async (_, n) => {
          await sleep(clock, random() * 1_000);
          if (n % 2 === 0) return document.read();
          await add(document, `${replica}.${n}`);
          return confirmed.push(`${replica}.${n}`);
        }),
      );
    await clock.until(Promise.allSettled(work));
    const { words } = await clock.until(open().read());
    expect(told.flat()).not.toContain("rollback");
    for (const contents of told) expect(contents).toEqual(contents.toSorted((a, b) => a.length - b.length));
    expect(confirmed.length).toBeGreaterThan(40);
    expect(words).toEqual(expect.arrayContaining(confirmed));
    expect(new Set(words).size).toBe(words.length);
  },
);

const planRepair = () => (draft) => {
  if (!draft.words.includes("lost")) draft.words.push("lost");
};

test("a repair is seen at once, outlasts failed writes, and is not applied again once stored", async () => {
  const { world, open, add } = setUp();
  const document = open([], { planRepair });
  await add(document, "lost");
  await world.state.delete("list");
  const heal = world.intercept((call, proceed) => (call.kind === "put" ? Promise.reject(new Error()) : proceed()));
  await expect(add(document, "refused")).rejects.toMatchObject({ code: "unavailable" });
  expect([await document.read(), document.needsRepair]).toEqual([{ words: ["lost"] }, true]);
  heal();
  await document.update(() => {});
  expect([await open().read(), document.needsRepair]).toEqual([{ words: ["lost"] }, false]);
  await open().update((draft) => draft.words.pop());
  expect(await document.read()).toEqual({ words: [] });
});

test("a repair does not undo a change that is stored with it, even for a read that overtakes the answer", async () => {
  const { clock, world, open, add, holdAnswer } = setUp();
  const document = open([], { planRepair });
  await add(document, "lost");
  await world.state.delete("list");
  const release = holdAnswer("put");
  const removing = document.update((draft) => draft.words.pop());
  await clock.settle();
  expect(await document.read()).toEqual({ words: [] });
  release();
  expect(await removing).toBe("lost");
});

test("a read made from onRollback does not find the same rollback again", async () => {
  const { clock, world, open, add } = setUp();
  let rollbacks = 0;
  const document = open([], { onRollback: () => (rollbacks++, void document.read()) });
  await add(document, "lost");
  await world.state.delete("list");
  await document.read();
  await clock.settle();
  expect(rollbacks).toBe(1);
});

test.each([true, false])("a process makes no repair after another's (it had noticed: %s)", async (hadNoticed) => {
  const { world, open, add } = setUp();
  const [one, two] = [open([], { planRepair }), open([], { planRepair })];
  await add(one, "lost");
  await two.read();
  await world.state.delete("list");
  if (hadNoticed) await two.read();
  await one.update(() => {});
  await one.update((draft) => draft.words.pop());
  expect([await two.read(), two.needsRepair]).toEqual([{ words: [] }, false]);
});
