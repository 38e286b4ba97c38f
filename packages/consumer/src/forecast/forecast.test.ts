import { expect, test } from "vitest";
import { runForecast } from "./forecast.ts";
import { checkRequest } from "./request.ts";

const agent = {
  query_id: "q",
  subscription: { where: "after.id > 1" },
  pacing: { batchSize: 1 },
  spend: { costMax: 1, reserve: { cost: 1 } },
  model_where: "after.id < 4",
  functions: [],
  other_subscriptions: 0,
  recent: { wakes: 3, duration_ms: 20.4, tokens: 10.5, cost: null },
};

async function* fiveRows() {
  const changes = [0, 1, 2, 3, 4].map((id) => ({ op: "i", position: id, after: JSON.stringify({ id }) }));
  yield { queryId: "q", at: 1_000, sequence: "1", sourceTimeMs: "1", changes };
}

test("an agent's options come first, and a model's filter outlasts a proposed one", async () => {
  const proposed = { subscription: { where: "after.id > 0" }, spend: null };
  const result = await runForecast(await checkRequest({ agent, proposed }), fiveRows());
  expect(result.present).toMatchObject({ wakes: 2, tokens: 21, handlerMs: 40, budgetRunsOut: { limit: "cost" } });
  expect(result.proposed).toMatchObject({ wakes: 3, filtered: 2, budgetRunsOut: null, cost: null });
  expect(result.notes.map(({ code }) => code)).toEqual(["model_where"]);
  await expect(checkRequest({ agent, queryId: "other" })).rejects.toThrow("another query");
});
