import { readFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { agentDeadLetterTopic, agentInboxTopic, routerDeadLetterTopic } from "@drasi-agent-router/contracts";
import { recordGap } from "../../packages/consumer/src/journal/ledger.ts";
import { routerId } from "../support/cluster.ts";
import { eventually } from "../support/eventually.ts";
import { type Evidence, marksIn } from "./audit.ts";
import { admin, queryId } from "./fleet.ts";

const inboundTopic = `${queryId}-results`;
/** Twice what Redis takes to offer an unacknowledged message again. */
const standstillMsMax = 150_000;

/** Waits for every topic, outbox and journal to empty, and resolves with those that stood still instead. */
export async function settle(fleet): Promise<string[]> {
  const states = new Set<string>();
  let movedMs = 0;
  // Twice, since a message can move between two of the reads.
  for (let calm = 0; calm < 2; await setTimeout(1_000)) {
    const busy = await busyPlaces(fleet).catch((error) => [error.message]);
    if (!states.has(busy.join())) movedMs = performance.now();
    states.add(busy.join());
    if (busy.length > 0 && performance.now() - movedMs > standstillMsMax) return busy;
    calm = busy.length > 0 ? 0 : calm + 1;
  }
  return [];
}

async function busyPlaces({ redis, routers, agents }) {
  const topics = agents.flatMap(({ subscriber }) => [
    agentInboxTopic(routerId, subscriber),
    agentDeadLetterTopic(routerId, subscriber),
  ]);
  const busy = [];
  for (const topic of [inboundTopic, routerDeadLetterTopic(routerId), ...topics]) {
    const [group] = await redis.command("XINFO", "GROUPS", topic);
    const field = (name) => group[group.indexOf(name) + 1];
    const [readTo, pending] = [field("last-delivered-id"), field("pending")];
    const unread = await redis.command("XRANGE", topic, `(${readTo}`, "+", "COUNT", "1");
    if (pending > 0 || unread.length > 0) busy.push(`${topic}, read to ${readTo} with ${pending} unacknowledged`);
  }
  for (const router of routers) {
    const { inboxes } = await admin(router, "/admin/status");
    for (const { agent, backlog } of inboxes) if (backlog > 0) busy.push(`${backlog} in the outbox of ${agent}`);
  }
  for (const agent of agents) {
    const { waiting } = await reportOf(agent);
    if (waiting > 0) busy.push(`${waiting} in the journal of ${agent.subscriber.agent_name}`);
  }
  return busy;
}

async function reportOf({ replicas: [{ process }] }) {
  const reports = () => process.lines().filter((line) => line.startsWith("report "));
  const before = reports().length;
  process.signal("SIGUSR2");
  return JSON.parse((await eventually(() => reports()[before])).slice("report ".length));
}

/** `acknowledged` counts as accepted even if Redis has since lost it, and so does what Redis took without saying so. */
export async function gatherEvidence({ redis, routers }, agent, acknowledged): Promise<Evidence> {
  const read = async (topic) => marksIn(await redis.messages(topic));
  const letters = [...(await reportOf(agent)).letters, ...(await routerLetters(routers[0], agent.subscriber))];
  const wakes = readFileSync(agent.ledger, "utf8").split("\n").slice(0, -1);
  return {
    accepted: new Set([...acknowledged, ...(await read(inboundTopic))]),
    routerTopic: await read(routerDeadLetterTopic(routerId)),
    inbox: await read(agentInboxTopic(routerId, agent.subscriber)),
    agentTopic: await read(agentDeadLetterTopic(routerId, agent.subscriber)),
    deadLetters: marksIn(letters),
    wakes: wakes.map((line) => JSON.parse(line)),
  };
}

/**
 * The deliveries that the agent has reported missing, or would once its wait is over. With every queue empty, no hole
 * in its ledger can still close.
 */
export async function missedBy({ redis }, agent): Promise<number> {
  const [key] = await redis.command("KEYS", `*${agentInboxTopic(routerId, agent.subscriber)}:seen`);
  const stored = JSON.parse(await redis.command("HGET", key, "data"));
  const ledger = (typeof stored === "string" ? JSON.parse(stored) : stored).content.state;
  if (ledger.runs.length === 0) throw new Error("The agent has noted no delivery's number.");
  for (const { token, confirmed } of ledger.runs) recordGap(ledger, token, confirmed, 0);
  return ledger.totals.missed;
}

/** Those for this subscriber, and packed events, which were for everyone. */
async function routerLetters(router, { agent_name }) {
  const letters = [];
  for (let after = ""; ; ) {
    const { dead_letters, next } = await admin(router, `/admin/dead-letters${after}`);
    for (const { id, agent } of dead_letters) {
      if (agent && !agent.endsWith(`/${agent_name}`)) continue;
      letters.push(JSON.stringify(await admin(router, `/admin/dead-letters/show?id=${encodeURIComponent(id)}`)));
    }
    if (next === null) return letters;
    after = `?after=${encodeURIComponent(next)}`;
  }
}
