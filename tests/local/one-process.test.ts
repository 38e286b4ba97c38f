import { createAgent } from "drasi-agent-router/consumer";
import { createRouter } from "drasi-agent-router/router";
import { packChanges, resultsTopic, wrapPackedEvent } from "@drasi-agent-router/reaction";
import { embedded } from "drasi-agent-router/runtime";
import { join } from "node:path";
import { expect, test } from "vitest";
import { freePort, testScope } from "../support/index.ts";
import { queries, subscriber } from "../support/rig.ts";

test("two routers and their agents, with the same names, live in one process and one file and stay apart", async () => {
  const scope = testScope();
  const path = join(scope.directory(), "drasi.db");
  const woken: string[] = [];
  const sites = {};
  for (const [site, queryId] of Object.entries({ north: "parcels", south: "vans" })) {
    const [routerId, port] = [`${site}/router`, await freePort()];
    const routerBackend = embedded({ path, port });
    const router = createRouter({ routerId, backend: routerBackend, queries: { [queryId]: queries[queryId] } });
    scope.defer(() => router.stop());
    await router.start();
    const backend = embedded({ path, routerUrl: router.url });
    const agents = ["Dispatcher", "Support"].map((agent_name) =>
      createAgent({
        routerId,
        subscriber: { ...subscriber, agent_name },
        backend,
        subscriptions: { [queryId]: {} },
        onWake: (wake) =>
          void woken.push(...wake.changes.map(({ after }) => `${wake.routerId} ${agent_name} ${Number(after.n)}`)),
      }),
    );
    for (const agent of agents) scope.defer(() => agent.stop());
    await Promise.all(agents.map((agent) => agent.start()));
    const emit = (n) => {
      const json = packChanges({ queryId, sequence: n, sourceTimeMs: n, changes: [{ after: `{"n":${n}}` }] });
      const message = wrapPackedEvent({ id: `${n}`, queryId, json });
      return routerBackend.publisher.publish(resultsTopic(queryId), message, { timeoutMs: 5_000 });
    };
    sites[site] = { router, agents, emit };
  }
  const { north, south } = sites;
  const expectWoken = async (expected) => {
    await expect.poll(() => woken.toSorted(), { timeout: 20_000 }).toEqual(expected);
    woken.length = 0;
  };

  await Promise.all([north.emit(1), south.emit(2)]);
  await expectWoken([
    "north/router Dispatcher 1",
    "north/router Support 1",
    "south/router Dispatcher 2",
    "south/router Support 2",
  ]);

  await north.agents[0].pause();
  await south.agents[1].stop();
  await Promise.all([north.emit(3), south.emit(4)]);
  await expectWoken(["north/router Support 3", "south/router Dispatcher 4"]);

  await south.router.stop();
  await north.agents[0].resume();
  await north.emit(5);
  await expectWoken(["north/router Dispatcher 3", "north/router Dispatcher 5", "north/router Support 5"]);
});
