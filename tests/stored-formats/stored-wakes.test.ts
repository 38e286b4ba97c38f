// The samples are what a killed agent really left behind. If a test here fails, mend the code: users hold such data.
import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { createAgent } from "@drasi-agent-router/consumer";
import { createRouter } from "@drasi-agent-router/router";
import { embedded } from "drasi-agent-router/runtime";
import { expect, onTestFinished, test } from "vitest";
import { eventually, testScope } from "../support/index.ts";
import { expectFinished, namesIn, openInMemory, optionsWithBudget, readSample } from "./wake-checks.ts";
import { agentOptions, callOf, laneScene, postponedMs, queries, routerId, subscriber, vans } from "./wake-scene.ts";

test.for(["0.1.0", "lanes"])(
  "stored wakes keep their keys, their waits and their spent budget (%s)",
  async (folder) => {
    const { sample, clock, agent, calls } = await openInMemory(`${folder}/wakes-memory.json`);
    const marginMs = 60_000;
    const advanceTo = (sinceSavedMs) => clock.advance(sample.savedAt + sinceSavedMs - clock.now());

    await advanceTo(agentOptions.pacing.wakesPeriodMs - marginMs);
    expect(calls).toEqual([]);
    await advanceTo(postponedMs - marginMs);
    expect(await agent.status()).toMatchObject({ waiting: 5 });
    expect(calls.map(namesIn).filter((names) => /^(waiting|half 1)/.test(names))).toEqual([]);
    await advanceTo(postponedMs + marginMs);
    expectFinished({ sample, calls, status: await agent.status() });
  },
);

test("a lane is still in its outage, keeps its options, and finishes the changes that were packed", async () => {
  const { clock, agent, calls } = await openInMemory("lanes/outage-memory.json.gz", {});
  expect(await agent.listSubscriptions()).toContainEqual(expect.objectContaining(laneScene.vanOptions));
  expect((await agent.status()).lanes).toContainEqual(expect.objectContaining({ queryId: vans, state: "outage" }));
  await clock.advance(60_000);
  const names: string[] = calls.flatMap(({ changes }) => changes.map(({ name }) => name));
  expect(names.sort()).toEqual(Array.from({ length: laneScene.vanCount }, (_, index) => `van ${index + 1}`).sort());
  expect(await agent.status()).toMatchObject({ waiting: 0, counts: { dead: 0 } });
});

test("an embedded file with wakes running, waiting and halved opens and finishes", async () => {
  const path = join(testScope().directory(), "wakes.sqlite");
  copyFileSync(join(import.meta.dirname, "0.1.0", "wakes.sqlite"), path);
  const backend = embedded({ path });
  onTestFinished(() => backend.close());
  const calls = [];
  const onWake = (wake) => void calls.push(callOf(wake));
  const agent = createAgent({ routerId, subscriber, backend, onWake, ...optionsWithBudget });
  await createRouter({ routerId, backend, queries }).start();
  await agent.start();
  await eventually(async () => (await agent.status()).waiting === 0);
  expectFinished({ sample: readSample("0.1.0/wakes-sqlite.json"), calls, status: await agent.status() });
});
