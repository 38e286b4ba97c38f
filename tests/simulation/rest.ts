import { Violation } from "./checkers/violation.ts";
import { laneOf, numbersIn } from "./names.ts";

const restingMsMax = 10 * 60_000;
/** With every queue empty, a change that is owed can only be with the broker, which offers it again well within this. */
const stillMsMax = 120_000;
/** Two waits for a hole, and then another replica's for an `onGap` that was never called. */
const gapMsMax = 180_000;

/** Waits until rules equal intents and every queue is empty, then checks the dead letters and the debts. */
export async function comeToRest(simulation) {
  const { clock, cast, faults, observer } = simulation;
  const giveUpAt = clock.monotonic() + restingMsMax;
  let [unrest, restlessAt] = [undefined, clock.monotonic()];
  while (clock.monotonic() < Math.min(giveUpAt, restlessAt + stillMsMax) && !observer.violation) {
    await clock.advance(2_000);
    cast.rollOutCatalog();
    const isCalm = faults.lateCalls === 0 && cast.isAllUp;
    // A question can queue behind a call that hung before the healing, and that only its timeout will end.
    unrest = isCalm ? await clock.until(unrestOf(simulation)) : new Violation("processes", "some never came up");
    if (unrest) {
      restlessAt = clock.monotonic();
      if (unrest.checker === "rules") await clock.until(removeOrphanedRules(simulation));
      continue;
    }
    if (observer.hasDeadLetters) await clock.until(readDeadLetters(simulation));
    excuseCancelled(simulation);
    excuseSkipped(simulation);
    if (observer.loss.debts.length === 0) return;
  }
  if (unrest) throw unrest;
  const skipped = observer.loss.debts.find((debt) => verdictOn(observer, debt) === false);
  if (skipped) throw new Violation("skipped", `${skipped.lane} ${skipped.n} never woke, and its row is still there`);
  observer.loss.check();
}

/** Gives the agents time to report every gap, true or false. That is long, so it is spent only while one is pending. */
export async function awaitGaps({ clock, world, observer }) {
  const hasPending = async (key) => {
    const { runs, gaps } = JSON.parse((await world.state.get(key)).value).content.state;
    const hasHole = runs.some(({ holes, confirmed }) => holes.some(([from]) => from <= confirmed));
    return hasHole || gaps.some(({ isAnnounced }) => !isAnnounced);
  };
  const ledgers = world.state.keys().filter((key) => key.endsWith(":seen"));
  const giveUpAt = clock.monotonic() + gapMsMax;
  while ((await Promise.all(ledgers.map(hasPending))).includes(true) && !observer.violation) {
    if (clock.monotonic() > giveUpAt) throw new Violation("missed gap", "a hole stays open, and is never reported");
    await clock.advance(5_000);
  }
  observer.checkGaps();
}

const getJson = async ({ backend }, url) => JSON.parse((await backend.request({ method: "GET", url })).body);

/** Resolves with what has yet to come to rest, if anything. */
async function unrestOf(simulation) {
  const ofQueues = await unrestOfQueues(simulation);
  // A lane keeps its changes while an orphaned rule is in its way, so that must be seen to first.
  if (ofQueues && simulation.observer.lostIncarnations.size === 0) return ofQueues;
  return (await unrestOfRules(simulation)) ?? ofQueues ?? unrestOfLoads(simulation);
}

/** A load of current rows can be behind a call that hung, with every queue empty meanwhile. */
function unrestOfLoads({ observer, scenario }) {
  for (const [agent, { journal, hasStoreLost }] of observer.features) {
    for (const { queryId, incarnation } of observer.subscriptions.intentsOf(agent)) {
      if (scenario.handling[queryId].from && !hasStoreLost && !journal.loadOf(incarnation))
        return new Violation("current rows", `${agent} never loaded those of ${queryId}`);
    }
  }
  return undefined;
}

/**
 * A put that creates an outbox may be given up on, and land only after the store has lost the one that took its place.
 * Nobody was told that it held anything, so nobody looks for it. The loss checker still wants each of its changes.
 */
function isLateCopy(key, { revision, content }, { storeLostAt }) {
  return key.includes(":outbox:") && revision === 1 && content.open.entries.every(([at]) => at <= storeLostAt);
}

async function unrestOfQueues({ world, observer }) {
  for (const key of world.state.keys().filter((each) => /:outbox:\w+:[\w-]+$|:journal$/.test(each))) {
    const stored = JSON.parse((await world.state.get(key)).value);
    const { items } = stored.content;
    if (items > 0 && !isLateCopy(key, stored, observer)) return new Violation("queues", `${key} still holds ${items}`);
  }
  return undefined;
}

async function unrestOfRules({ cast, observer, scenario }) {
  const intents: string[] = scenario.agents.flatMap((agent) =>
    observer.subscriptions
      .intentsOf(agent)
      .map(({ queryId, incarnation, operations, followsRows, status }) =>
        status === "active"
          ? `${queryId} ${agent} ${incarnation} ${followsRows ? "i,u,d" : operations}`
          : `${queryId} ${agent} is ${status}`,
      ),
  );
  for (const router of cast.up("router")) {
    const { rules } = await getJson(router, "/admin/rules");
    const held = rules.map(
      (rule) => `${rule.query_id} ${rule.subscriber.agent_name} ${rule.subscription_incarnation} ${rule.operations}`,
    );
    if (held.join() !== intents.sort().join())
      return new Violation("rules", `[${held.join("; ")}] differ from [${intents.join("; ")}]`);
  }
  return undefined;
}

/**
 * If the store loses an intent and the process that knew it dies, a router may be left with a rule that no agent can name.
 * The manual has an operator remove it, and the agent then ends the subscription that was refused because of it.
 * An unsubscribe that the dead process had sent may have removed the rule already, after the refusal.
 */
async function removeOrphanedRules({ cast, observer, counts, scenario }) {
  const [router] = cast.up("router");
  for (const { query_id, subscriber, subscription_incarnation } of (await getJson(router, "/admin/rules")).rules) {
    const lostSince = observer.lostIncarnations.get(subscription_incarnation) ?? Number.POSITIVE_INFINITY;
    const isForgotten = cast.endedAt.get(subscriber.agent_name) >= lostSince;
    if (!isForgotten || observer.subscriptions.namedIncarnations().has(subscription_incarnation)) continue;
    counts.add("orphaned rule");
    await router.service.callTool("unsubscribe", { query_id, subscriber, subscription_incarnation });
    const [{ service }] = cast.up(subscriber.agent_name);
    const intent = observer.subscriptions.intentsOf(subscriber.agent_name).find(({ queryId }) => queryId === query_id);
    if (intent?.status === "unavailable") await service.unsubscribe(query_id);
  }
  if (observer.lostIncarnations.size === 0) return;
  const { rules } = await getJson(router, "/admin/rules");
  for (const agent of scenario.agents) {
    for (const { queryId, status, lastOutcome } of observer.subscriptions.intentsOf(agent)) {
      const hasRule = rules.some(({ query_id, subscriber }) => query_id === queryId && subscriber.agent_name === agent);
      const wasRefused = status === "unavailable" && lastOutcome?.category === "incarnation_conflict";
      if (wasRefused && !hasRule) await cast.up(agent)[0].service.unsubscribe(queryId);
    }
  }
}

/** Asks as an operator would. A packed event that is a dead letter has no one recipient. */
async function readDeadLetters({ cast, observer, scenario, counts }) {
  const settleResume = (agent, { id, queryId }, reason) => {
    observer.causes.check(laneOf(agent, queryId), { n: id, queryId }, reason);
    observer.features.get(agent).outcomes.settled(id);
  };
  const settle = (agents, { reason, original }) => {
    if (original.startsWith('{"kind":"resume"')) return settleResume(agents[0], JSON.parse(original), reason);
    for (const change of numbersIn(original).map((n) => observer.changes.get(n))) {
      for (const lane of agents.map((agent) => laneOf(agent, change.queryId))) {
        observer.causes.check(lane, change, reason);
        if (observer.loss.settled(lane, change.n)) counts.add(`dead letter: ${reason}`);
      }
    }
  };
  for (const agent of scenario.agents) {
    for await (const letter of cast.up(agent)[0].service.deadLetters()) settle([agent], letter);
  }
  const [router] = cast.up("router");
  for (const { id } of (await getJson(router, "/admin/dead-letters?limit=1000")).dead_letters) {
    const letter = await getJson(router, `/admin/dead-letters/show?id=${id}`);
    settle(letter.agent ? [letter.agent.split("/")[2]] : scenario.agents, letter);
  }
}

const verdictOn = (observer, debt) => observer.features.get(debt.lane.split(" ")[0])?.wasRightlySkipped(debt);

function excuseSkipped({ observer, counts }) {
  for (const debt of observer.loss.debts)
    if (verdictOn(observer, debt) && counts.add("skipped change")) observer.loss.settled(debt.lane, debt.n);
}

/** With `coalesce`, a row that came and went while it waited wakes no one. */
function excuseCancelled({ observer, scenario }) {
  const opsByKey = new Map();
  for (const { queryId, id, op } of observer.changes.values()) {
    opsByKey.set(`${queryId} ${id}`, (opsByKey.get(`${queryId} ${id}`) ?? new Set()).add(op));
  }
  for (const { lane, n } of observer.loss.debts) {
    const { id, queryId } = observer.changes.get(n);
    const ops = opsByKey.get(`${queryId} ${id}`);
    if (scenario.handling[queryId].coalesce && ops.has("i") && ops.has("d")) observer.loss.settled(lane, n);
  }
}
