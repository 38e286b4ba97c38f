import { silentLogger } from "@drasi-agent-router/runtime";
import { manualClock, memoryWorld } from "@drasi-agent-router/runtime/testing";
import fc from "fast-check";
import { expect, test } from "vitest";
import { fuzzing } from "../../../../tests/support/fuzz.ts";
import { ruleLimits } from "./rule.ts";
import { RuleBook } from "./rule-book.ts";

const agent = (agent_name) => ({ namespace: "apps", app_id: "depot", agent_name });
const rule = (fields = {}) => ({ queryId: "q", subscriber: agent("A"), operations: "iu", incarnation: "1", ...fields });

async function open(world, limits = {}) {
  const options = { routerId: "ns/router", storage: world.backend(), log: silentLogger };
  const book = new RuleBook(options, { ...ruleLimits, ...limits });
  await book.open();
  return book;
}

async function setUp(limits) {
  const clock = manualClock();
  const world = memoryWorld({ clock });
  return { clock, world, book: await open(world, limits) };
}

// Stored formats are kept for ever, so the keys and content are written out.
const prefix = "drasi-agent-router:rules:c29f46c7a07d736c0d5e061abcaf76c8";
const bucketKey = `${prefix}:625`;

test("stores a rule in its subscriber's bucket, and writes nothing else", async () => {
  const { world, book } = await setUp();
  await book.put(rule());
  expect(world.state.keys().sort()).toEqual([bucketKey, `${prefix}:manifest`]);
  expect(JSON.parse((await world.state.get(bucketKey)).value)).toMatchObject({
    format_version: 1,
    content: { subscribers: [{ id: ["apps", "depot", "A"], rules: [["q", "iu", "1"]] }] },
  });
});

test("the table matches a plain model after any changes, and so does a new process", async () => {
  const step = fc.record({
    action: fc.constantFrom("put", "put", "remove", "removeAll"),
    queryId: fc.constantFrom("q", "r", "__proto__"),
    subscriber: fc.constantFrom("A", "a", "é/😀").map(agent),
    operations: fc.constantFrom("i", "u", "d", "iu", "id", "ud", "iud"),
  });
  const text = (rules) =>
    rules.map((each) => `${each.queryId} ${each.subscriber.agent_name} ${each.operations}`).sort();
  const property = fc.asyncProperty(fc.array(step, { minLength: 10, maxLength: 40 }), async (steps) => {
    const { world, book } = await setUp();
    let model = [];
    for (const { action, ...fields } of steps) {
      const isOwn = (each) => each.subscriber.agent_name === fields.subscriber.agent_name;
      model = model.filter((each) => !isOwn(each) || (action !== "removeAll" && each.queryId !== fields.queryId));
      if (action === "put") model.push(fields);
      await book[action](action === "removeAll" ? fields.subscriber : rule(fields));
      const wanted = model.filter((each) => each.queryId === "q" && /[id]/.test(each.operations));
      expect(text(book.table.match("q", ["i", "d"]))).toEqual(text(wanted));
      expect(book.table.size).toBe(model.length);
    }
    expect(text((await open(world)).list({}))).toEqual(text(model));
  });
  await fc.assert(property, fuzzing(15));
});

test("concurrent changes by two processes to one bucket lose nothing", async () => {
  const { clock, world, book } = await setUp();
  const books = [book, await open(world)];
  await clock.until(Promise.all(Array.from({ length: 100 }, (_, n) => books[n % 2].put(rule({ queryId: `q${n}` })))));
  expect((await open(world)).table.size).toBe(100);
});

test("a rule is not routed by before it is durable", async () => {
  const { clock, world, book } = await setUp();
  let release;
  world.intercept(async (call, proceed) => {
    if (call.kind === "put") await new Promise((resolve) => (release = resolve));
    return proceed();
  });
  const putting = book.put(rule());
  await clock.settle();
  expect(book.table.size).toBe(0);
  release();
  await putting;
  expect(book.table.size).toBe(1);
});

/** Fails a put, and gives the way to land it after all. The store works again when this resolves. */
async function uncertainPut({ world, book }) {
  let land;
  const heal = world.intercept(async (call, proceed) => {
    if (call.kind !== "put") return proceed();
    land ??= proceed;
    throw new Error("down");
  });
  await expect(book.put(rule())).rejects.toMatchObject({ code: "state_unavailable" });
  heal();
  return land;
}

test("a write that lands after it was reported as failed reaches the table by itself", async () => {
  const { clock, world, book } = await setUp();
  await (await uncertainPut({ world, book }))();
  const heal = world.intercept(() => Promise.reject(new Error("down")));
  await clock.advance(60_000);
  heal();
  await clock.until(() => book.table.size === 1);
});

test("a failed write cannot land once the table has settled without it", async () => {
  const { clock, world, book } = await setUp();
  const land = await uncertainPut({ world, book });
  await clock.advance(1_000);
  await expect(land()).rejects.toThrow();
  const other = await open(world);
  expect([book.table.size, other.table.size]).toEqual([0, 0]);
  await Promise.all([book.close(), other.close()]);
  expect(clock.timerCount()).toBe(0);
});

test("a failed write cannot bring back a rule that has since been reported gone", async () => {
  const { world, book } = await setUp();
  const land = await uncertainPut({ world, book });
  expect(await book.remove(rule())).toBe(false);
  await expect(land()).rejects.toThrow();
});

test("a subscriber may have 1,000 rules, and can still change them there", async () => {
  const { book } = await setUp();
  await Promise.all(Array.from({ length: 1_000 }, (_, n) => book.put(rule({ queryId: `q${n}` }))));
  await expect(book.put(rule())).rejects.toMatchObject({
    code: "invalid_arguments",
    message: expect.stringMatching(/1000 rules/),
  });
  expect(await book.put(rule({ queryId: "q0", operations: "d" }))).toBe("updated");
  expect(await book.removeAll(agent("A"))).toBe(1_000);
});

test("a burst cannot pass the limit on all rules", async () => {
  const { book } = await setUp({ rulesMax: 5 });
  const results = await Promise.allSettled(
    Array.from("ABCDEFGH").map((name) => book.put(rule({ subscriber: agent(name) }))),
  );
  expect(results.map((result) => result.value ?? result.reason.code).sort((a, b) => a.localeCompare(b))).toEqual([
    ...Array(5).fill("created"),
    ...Array(3).fill("invalid_arguments"),
  ]);
});

test("a field may have 512 bytes, and no more", async () => {
  const { book } = await setUp();
  expect(await book.put(rule({ subscriber: agent("é".repeat(256)) }))).toBe("created");
  await expect(book.put(rule({ subscriber: agent(`${"é".repeat(256)}x`) }))).rejects.toThrow(/agent_name is over 512/);
  await expect(book.put(rule({ incarnation: "x".repeat(513) }))).rejects.toThrow(/incarnation is over 512/);
});

test.each([
  ["corrupt", () => "{"],
  ["unknown_format", (text) => text.replace('"format_version":1', '"format_version":2')],
  ["corrupt", (text) => text.replace('"iu"', '"x"')],
  ["corrupt", (text) => text.replace('"A"', '"another bucket"')],
  ["corrupt", (text) => text.replace('["q","iu","1"]', '["q","i","1"],["q","u","2"]')],
])("a bad bucket stops the start as %s, and is left as it is (case %#)", async (code, spoil) => {
  const { world, book } = await setUp();
  await book.put(rule());
  const { value, version } = await world.state.get(bucketKey);
  await world.state.put(bucketKey, spoil(value), version);
  await expect(open(world)).rejects.toMatchObject({ code, message: expect.stringContaining(bucketKey) });
  expect((await world.state.get(bucketKey)).value).toBe(spoil(value));
});

test("one unreadable bucket stops the start, and a lost manifest loses no rule", async () => {
  const { world, book } = await setUp();
  await book.put(rule());
  const heal = world.intercept((call, proceed) => (call.key === bucketKey ? Promise.reject(new Error()) : proceed()));
  await expect(open(world)).rejects.toMatchObject({ code: "unavailable" });
  heal();
  await world.state.delete(`${prefix}:manifest`);
  expect((await open(world)).table.size).toBe(1);
});
