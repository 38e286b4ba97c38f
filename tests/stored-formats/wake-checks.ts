import { readFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { createAgent } from "@drasi-agent-router/consumer";
import { createRouter } from "@drasi-agent-router/router";
import { silentLogger as log } from "@drasi-agent-router/runtime";
import { manualClock, memoryWorld } from "@drasi-agent-router/runtime/testing";
import { expect } from "vitest";
import { agentOptions, callOf, queries, routerId, subscriber } from "./wake-scene.ts";

export function readSample(path) {
  const bytes = readFileSync(join(import.meta.dirname, path));
  return JSON.parse((path.endsWith(".gz") ? gunzipSync(bytes) : bytes).toString());
}

/** Starts a router and an agent on a sample's documents, at the time when it was saved. */
export async function openInMemory(path, options = agentOptions) {
  const sample = readSample(path);
  const clock = manualClock(sample.savedAt);
  const world = memoryWorld({ clock });
  for (const [key, text] of Object.entries(sample.documents)) await world.state.put(key, text, undefined);
  const router = createRouter({ routerId, backend: world.backend(), queries, log });
  await clock.until(router.start());
  const calls = [];
  const backend = world.backend({ router: (call) => router.callTool(call.tool, call.arguments) });
  const onWake = (wake) => void calls.push(callOf(wake));
  const agent = createAgent({ routerId, subscriber, backend, log, onWake, ...options });
  await clock.until(agent.start());
  return { sample, clock, agent, calls };
}

/** For a test on the real clock, which cannot wait for a spent budget to come back. */
export const optionsWithBudget = { ...agentOptions, pacing: { ...agentOptions.pacing, wakesMax: 20 } };

export const namesIn = ({ changes }) => changes.map(({ name }) => name).join(", ");

/** The last call of each wake that a sample holds. One wake had finished, and the batch of four had been halved. */
function storedWakesOf({ calls }) {
  const lastCalls = [...new Map(calls.map((call) => [call.idempotencyKey, call])).values()];
  return lastCalls.filter((call) => namesIn(call) !== "handled" && call.changes.length < 4);
}

/** Checks the calls made after a sample was opened against those made before it was saved. */
export function expectFinished({ sample, calls, status }) {
  const stored = storedWakesOf(sample);
  expect(stored).toHaveLength(5);
  for (const before of stored) expect(calls.filter((call) => namesIn(call) === namesIn(before))).toEqual([before]);
  const names = calls.flatMap(({ changes }) => changes.map(({ name }) => name));
  expect(names.filter((name) => name.startsWith("waiting"))).toEqual([
    "waiting",
    "waiting 0 to waiting 1",
    "waiting 1 to waiting 2",
  ]);
  expect(names.filter((name) => name.startsWith("un")).sort()).toEqual(["unclaimed", "unmerged 0 to unmerged 3"]);
  expect(names).toHaveLength(11);
  expect(status).toMatchObject({ admitted: 16, waiting: 0, counts: { handled: 12, merged: 4, dead: 0, discarded: 0 } });
}
