import { expect, test } from "vitest";
import { factsOf } from "./inspection.ts";
import { lossRisksOf, supportOf } from "./loss-risks.ts";

test.each([
  ["supported", ["1.14.0", "1.15.13", "1.16.2-msft.1", "1.17.6", "1.17.10", "1.18.3"]],
  ["loses", ["1.17.0", "1.17.0-rc.2", "v1.17.3", "1.17.5", "1.17.6-rc.1"]],
  ["unlisted", ["1.13.6", "1.19.0", "1.170.0", "2.17.0", "edge"]],
])("%s: %j", (support, versions) => {
  expect(versions.map(supportOf)).toEqual(versions.map(() => support));
});

const single = { pubsubname: "ours", topic: "t" };

test.each([
  [{}, []],
  [{ runtimeVersion: "1.17.2" }, ["dapr_version"]],
  [{ appConnectionProperties: { health: { healthThreshold: 2 } } }, ["acknowledgements"]],
  [{ appConnectionProperties: { health: { healthThreshold: 2 }, maxConcurrency: 1 } }, []],
  [{ subscriptions: [single] }, ["acknowledgements"]],
  [
    {
      subscriptions: [
        { ...single, metadata: { rawPayload: "true" } },
        { ...single, pubsubname: "other" },
      ],
    },
    [],
  ],
  [{ components: [{ name: "ours", type: "pubsub.in-memory" }] }, ["durability"]],
  [{ components: [{ name: "other", type: "state.in-memory" }] }, []],
  [{ id: undefined }, ["acknowledgements"]],
])("the metadata %j shows %j", (metadata, codes) => {
  const facts = factsOf(JSON.stringify({ id: "app", runtimeVersion: "1.14.5", ...metadata }));
  expect(lossRisksOf(facts, ["ours"]).map(({ code }) => code)).toEqual(codes);
});
