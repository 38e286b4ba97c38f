import { packChanges } from "@drasi-agent-router/reaction";
import { test } from "vitest";
import { seededRandom } from "../../packages/runtime/src/testing/index.ts";
import { agentSidecarOptions, routerId, startDrasi, startRouter } from "../support/cluster.ts";
import { expectCopyThroughKills, pickId, rowCount } from "../support/copying.ts";
import { changeJson, signalJson } from "../support/current-rows.ts";
import { freePort, startRedis, startSidecar, testScope } from "../support/index.ts";
import { queryFolder } from "../support/mcp-reaction.ts";
import { range } from "../support/rig.ts";
import { keepWriting } from "../support/writer.ts";

const subscriber = { namespace: "applications", app_id: "checkout-sre", agent_name: "CheckoutSRE" };

/** Stands for a query in Drasi: it bootstraps 20,000 rows, and then each `write` is an event of up to ten changes. */
async function bootstrappedQuery(drasi) {
  const random = seededRandom(Number(process.env.FUZZ_SEED || 1));
  const rows = new Map(range(rowCount).map((id) => [id, JSON.stringify({ id, version: 0 })]));
  await drasi.publish(signalJson(1, "bootstrapStarted"));
  await drasi.publish(
    changeJson(
      2,
      [...rows.values()].map((after) => ({ after })),
    ),
  );
  await drasi.publish(signalJson(3, "bootstrapCompleted"));
  let sequence = 3;
  function changeOf(id) {
    const before = rows.get(id);
    const after = before && random() < 0.2 ? undefined : JSON.stringify({ id, version: sequence });
    if (after) rows.set(id, after);
    else rows.delete(id);
    return { before, after };
  }
  return {
    result: () => [...rows.values()].map((row) => JSON.parse(row)),
    write() {
      const ids = new Set(range(10).map(() => pickId(random)));
      const head = { queryId: "q", sequence: ++sequence, sourceTimeMs: Date.now() };
      return drasi.publish(packChanges({ ...head, changes: [...ids].map(changeOf) }));
    },
  };
}

test("under a busy writer and two kills, an agent's copy of 20,000 kept rows ends equal to the result", async () => {
  const scope = testScope();
  const [broker, port] = await Promise.all([startRedis(scope), freePort()]);
  const env = {
    ROWS_FROM: "events",
    QueryConfigPath: queryFolder(scope, { q: "title: T\ndescription: D\nkey: [id]" }),
  };
  const [drasi] = await Promise.all([startDrasi(scope, broker), startRouter(scope, { broker, env })]);
  const sidecar = await startSidecar(scope, { ...agentSidecarOptions({ broker, subscriber }), appPort: port });
  const query = await bootstrappedQuery(drasi);
  const stopWriting = keepWriting(scope, 100, () => query.write());
  await expectCopyThroughKills(scope, {
    options: {
      routerId,
      subscriber,
      onDapr: { pubsubName: "agent-pubsub", stateStoreName: "state", port, host: "127.0.0.1" },
    },
    env: { DAPR_HTTP_PORT: `${sidecar.httpPort}` },
    finishWriting: () => stopWriting().then(query.result),
  });
});
