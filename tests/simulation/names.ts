import { agentInboxTopic } from "@drasi-agent-router/contracts";

export const routerId = "drasi/router";
export const queryIds = ["parcels", "vans"];
export const subscriberOf = (agent_name) => ({ namespace: "apps", app_id: "depot", agent_name });
export const inboxOf = (agent) => agentInboxTopic(routerId, subscriberOf(agent));
export const agentsByInbox = new Map(["A", "B"].map((agent) => [inboxOf(agent), agent]));

/** Names one agent's subscription to one query. */
export const laneOf = (agent, queryId) => `${agent} ${queryId}`;

/** Every change has a number of its own, `n`. This finds them in any text, however often it was escaped. */
export const numbersIn = (text) => Array.from(text.matchAll(/"n\\*":(\d+)/g), ([, n]) => Number(n));

export const rowOf = ({ before, after }) => after ?? before;
