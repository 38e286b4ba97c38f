import { expect, test } from "vitest";
import { parse } from "yaml";
import { routerSidecarOptions, startRouter } from "../support/cluster.ts";
import { deployed, deployedComponent } from "../support/deployed.ts";
import { startRedis, testScope } from "../support/index.ts";

test("with the store and properties for Drasi 0.10, two routers overlap in a rollout and share their rules", async () => {
  const scope = testScope();
  const broker = await startRedis(scope);
  const { patches } = deployed("drasi-0.10/properties/kustomization.yaml");
  const added = parse(patches.find(({ target }) => target.kind === "Reaction").patch);
  const env = Object.fromEntries(added.map(({ path, value }) => [path.split("/").at(-1), value]));
  const file = "drasi-0.10/store/router-state.yaml";
  const components = [
    ...routerSidecarOptions({ broker }).components.filter(({ name }) => name !== "state"),
    deployedComponent(file, broker.stateStore(deployed(file).metadata.name)),
  ];
  const start = () => startRouter(scope, { broker, env, sidecar: { components } });
  const agent = (agent_name) => ({ namespace: "applications", app_id: "checkout-sre", agent_name });

  const old = await start();
  await old.subscribe(agent("Before"));
  const next = await start();
  await old.subscribe(agent("During"));
  await old.process.kill("SIGTERM");
  const names = async () => (await next.rules()).map(({ subscriber }) => subscriber.agent_name).sort();
  await expect.poll(names, { timeout: 30_000 }).toEqual(["Before", "During"]);
});
