import { agentDeadLetterTopic } from "@drasi-agent-router/contracts";
import { describe, expect, test } from "vitest";
import { delivery, failing, inbox, never, range, rig, routerId, subscriber } from "../support/rig.ts";

const minute = 60_000;
const rows = (count) => range(count).map((id) => ({ id }));
const sequenceOf = (text) => JSON.parse(text).data.event.seq;

async function setUp(options = {}, subscribeOptions = {}) {
  const r = await rig();
  const gaps = [];
  const start = (more = {}) => r.start({ onGap: (gap) => void gaps.push(gap), ...options, ...more });
  const agent = await start();
  await r.clock.until(agent.subscribe("parcels", subscribeOptions));
  /** One event a second. */
  const emit = async (...counts) => {
    for (const count of counts) {
      await r.emit({ added: rows(count) });
      await r.clock.advance(1_000);
    }
  };
  /** The broker confirms these, and keeps them from the agent. Gives the list of them. */
  const withhold = (matches) => {
    const withheld = [];
    r.world.intercept(async (call, go) =>
      call.key === inbox && matches(call.value) ? withheld.push(call.value) : go(),
    );
    return withheld;
  };
  return { ...r, r, agent, gaps, start, emit, withhold };
}

describe("a gap", () => {
  test("is reported once, with its size and the positions on either side, wherever an operator looks", async () => {
    const { r, clock, agent, gaps, start, emit, withhold, log } = await setUp({}, { key: ["id"] });
    await start();
    withhold((text) => [2, 3].includes(sequenceOf(text)));
    const t0 = clock.now();
    await emit(1, 1_200, 4, 1);
    await clock.advance(110_000);
    expect(gaps).toEqual([]);
    await clock.advance(10 * minute);
    const gap = {
      id: 1,
      replay: { queryId: "parcels", gap: 1 },
      queryId: "parcels",
      missed: 1_204,
      since: t0,
      until: t0 + 3_000,
      previous: { sequence: 1, sourceTimeMs: t0 },
      next: { sequence: 4, sourceTimeMs: t0 + 3_000 },
      reportedAt: expect.any(Number),
    };
    expect(gaps).toEqual([gap]);
    expect((await (await r.start()).status()).gaps).toEqual({ count: 1, missed: 1_204, latest: [gap] });
    expect(await clock.until(agent.explain({ queryId: "parcels", key: { id: 7 } }))).toMatchObject({
      reason: "never_received",
      detail: expect.stringContaining("1204 of this query's deliveries never came"),
      gaps: [gap],
    });
    const { body } = await clock.until(agent.backend.request({ method: "GET", url: "/metrics" }));
    expect(body).toMatch(/^drasi_agent_gaps_total\{.*\} 1$/m);
    expect(body).toMatch(/^drasi_agent_missed_deliveries_total\{.*\} 1204$/m);
    expect(log.lines.filter(({ fields }) => fields.reason === "gap")).toHaveLength(1);
  });

  test("at the start of a run has nothing before it, and positions keep every digit", async () => {
    const { r, clock, gaps, emit, withhold } = await setUp();
    withhold((text) => sequenceOf(text) === 1);
    const t0 = clock.now();
    await emit(3);
    await r.emit({ added: rows(1), sequence: 2n ** 63n + 1n });
    await clock.advance(3 * minute);
    expect(gaps).toMatchObject([{ missed: 3, since: t0, previous: null, next: { sequence: 2n ** 63n + 1n } }]);
  });

  test("in a run's last call shows only once the next call comes", async () => {
    const { clock, gaps, emit, withhold } = await setUp();
    withhold((text) => text.includes(':1:i:1"'));
    await emit(3);
    await clock.advance(10 * minute);
    expect(gaps).toEqual([]);
    await emit(1);
    await clock.advance(3 * minute);
    expect(gaps).toMatchObject([{ missed: 1 }]);
  });

  test("is reported under steady traffic, and while the agent is paused", async () => {
    const { clock, agent, gaps, emit, withhold } = await setUp();
    await agent.pause();
    withhold((text) => sequenceOf(text) === 2);
    for (const _ of range(60)) await emit(1).then(() => clock.advance(4_000));
    expect(gaps).toMatchObject([{ missed: 1, previous: { sequence: 1 }, next: { sequence: 3 } }]);
  });

  test("reaches onGap again if its process dies in the call, and not again after a throw", async () => {
    let [calls, hangs] = [0, true];
    const onGap = () => (calls++, hangs ? never() : Promise.reject(new Error("PRIVATE")));
    const { clock, agent, start, emit, withhold, log } = await setUp({ onGap });
    withhold((text) => sequenceOf(text) === 2);
    await emit(1, 1, 1);
    await clock.until(() => calls === 1, { withinMs: 5 * minute });
    agent.backend.crash();
    hangs = false;
    const next = await start();
    await clock.advance(10 * minute);
    expect([calls, (await next.status()).gaps.count]).toEqual([2, 1]);
    expect(JSON.stringify(log.lines)).toSatisfy((text) => text.includes("onGap threw") && !text.includes("PRIVATE"));
  });

  test("past the latest twenty is still counted", async () => {
    const { r, clock, agent, gaps, emit, withhold } = await setUp();
    withhold((text) => sequenceOf(text) % 2 === 1);
    for (const _ of range(22)) await emit(1, 1).then(() => clock.advance(150_000));
    const { count, missed, latest } = (await agent.status()).gaps;
    expect([gaps.length, count, missed, latest, r.wakes.length]).toEqual([22, 22, 22, gaps.slice(2), 22]);
  });
});

describe("no false alarm", () => {
  async function expectNone({ clock, gaps, start }) {
    await clock.advance(10 * minute);
    expect([gaps, (await (await start()).status()).gaps.count]).toEqual([[], 0]);
  }

  test("from a delivery that comes again behind an hour's backlog, at another replica", async () => {
    const scene = await setUp();
    const { r, clock, agent, start, emit, withhold } = scene;
    await start();
    const backlog = withhold(() => true);
    await emit(...range(122).fill(1));
    for (const text of backlog.toSpliced(1, 1)) await r.deliver(agent, text).then(() => clock.advance(30_000));
    await r.deliver(agent, backlog[1]);
    await expectNone(scene);
  });

  test.each(["is down", "has a full journal", "shares its process with one that is unhealthy"])(
    "from a delivery that waits while the agent %s",
    async (trouble) => {
      const scene = await setUp({ journal: { itemsMax: 10 } });
      const { r, clock, world, start, emit, withhold } = scene;
      let { agent } = scene;
      const late = withhold((text) => sequenceOf(text) === 2);
      await emit(1, 1, 1);
      await clock.advance(minute);
      let full = agent;
      if (trouble.startsWith("shares")) {
        full = await start({ backend: agent.backend, subscriber: { ...subscriber, agent_name: "Other" } });
        await clock.until(full.subscribe("vans"));
      }
      if (trouble === "is down") agent.backend.crash();
      else {
        await full.pause();
        await r.emit({ added: rows(9), queryId: full === agent ? "parcels" : "vans" });
      }
      await clock.advance(60 * minute);
      if (trouble === "is down") agent = await start();
      else await full.resume();
      await clock.advance(90_000);
      await world.publisher.publish(inbox, late[0]);
      await expectNone(scene);
    },
  );

  test("from copies that finish as duplicates just before a kill", async () => {
    const scene = await setUp();
    const { r, agent, start, emit } = scene;
    for (const _ of range(2)) {
      await r.emit({ added: rows(2), sequence: 50, sourceTimeMs: 1 });
      await r.clock.advance(1_000);
    }
    expect((await agent.status()).counts).toMatchObject({ handled: 2, duplicate: 2 });
    agent.backend.crash();
    await start();
    await emit(1);
    await expectNone(scene);
  });

  test("from a delivery that admission discards, or gives up on, just before a kill", async () => {
    const scene = await setUp();
    const { r, clock, world, agent, start, emit, withhold } = scene;
    const held = withhold((text) => sequenceOf(text) < 3);
    await r.emit({ deleted: rows(1) });
    await emit(1);
    await clock.until(agent.subscribe("parcels", { operations: ["i"] }));
    expect(await r.deliver(agent, held[0])).toBe("SUCCESS");
    const heal = world.intercept(failing(({ key }) => key.endsWith(":journal")));
    expect(await r.deliver(agent, held[1], agentDeadLetterTopic(routerId, subscriber))).toBe("SUCCESS");
    agent.backend.crash();
    heal();
    const next = await start();
    // The router began a new run with the rule's change, so this is the old run's third by hand.
    const [token, startedAt] = JSON.parse(held[0]).drasidelivery.split("-");
    const third = delivery({ incarnation: r.incarnation(), seq: 3, tsMs: clock.now() });
    await r.deliver(next, `{"drasidelivery":"${token}-${startedAt}-2-3",${third.slice(1)}`);
    expect(await r.deadLetters(next)).toHaveLength(1);
    await expectNone(scene);
  });

  test("from a call that fails in part, and is sent again from the outbox", async () => {
    const scene = await setUp();
    await scene.emit(1);
    const heal = scene.world.intercept(failing(({ key, value }) => key === inbox && value.includes(':2:i:1"')));
    await scene.emit(3, 1);
    heal();
    await scene.emit(1);
    await expectNone(scene);
    expect((await scene.agent.status()).counts.handled).toBe(6);
  });

  test("from what an earlier agent took of the same run, though a later loss is found", async () => {
    const { r, clock, world, agent, gaps, start, emit, withhold } = await setUp();
    const withheld = withhold((text) => [2, 6].includes(sequenceOf(text)));
    await emit(1, 1, 1, 1);
    await clock.until(agent.stop());
    // Neither the Python agent nor an earlier release leaves a ledger.
    await world.state.delete(`drasi-agent:${inbox}:seen`);
    await r.deliver(await start(), withheld[0]);
    await emit(1, 1, 1);
    await clock.advance(10 * minute);
    expect(gaps).toMatchObject([{ missed: 1, previous: { sequence: 5 }, next: { sequence: 7 } }]);
  });

  test("from a subscription that has ended", async () => {
    const scene = await setUp();
    scene.withhold((text) => sequenceOf(text) === 2);
    await scene.emit(1, 1, 1);
    await scene.clock.until(scene.agent.unsubscribe("parcels"));
    await expectNone(scene);
  });

  test("from deliveries with no number, or a nonsensical one, which all wake the agent", async () => {
    const scene = await setUp();
    const { r, agent } = scene;
    const numbers = [undefined, 7, "PRIVATE", "a-1-9-5", `a-1-${"9".repeat(20)}-${"9".repeat(21)}`];
    for (const [seq, drasidelivery] of numbers.entries()) {
      const text = JSON.stringify({ drasidelivery, ...JSON.parse(delivery({ incarnation: r.incarnation(), seq })) });
      expect(await r.deliver(agent, text)).toBe("SUCCESS");
    }
    await expectNone(scene);
    expect((await agent.status()).counts.handled).toBe(5);
  });
});

test("a number costs no write of its own, and an idle agent does not read its ledger", async () => {
  const writesFor = async (isNumbered) => {
    const { r, clock, world, agent, emit, withhold } = await setUp({
      onWake: () => new Promise((done) => clock.setTimer(25_000, done)),
    });
    const sent = withhold(() => true);
    await emit(1, 1, 1);
    const calls = [];
    world.intercept((call, go) => (call.key.endsWith(":seen") && calls.push(call.kind), go()));
    for (const text of sent) {
      await r.deliver(agent, isNumbered ? text : text.replace("drasidelivery", "other"));
      await clock.advance(minute);
    }
    const busy = calls.splice(0);
    await clock.advance(60 * minute);
    return [busy.filter((kind) => kind === "put").length, calls.length];
  };
  expect([await writesFor(true), await writesFor(false)]).toEqual([
    [3, 0],
    [3, 0],
  ]);
});
