import { memoryWorld } from "@drasi-agent-router/runtime/testing";
import { expect, test } from "vitest";
import { createRouter } from "./router.ts";

test.each([
  [{ admintoken: "PRIVATE" }, /^createRouter has no option "admintoken"(?!.*PRIVATE).*adminToken/],
  [{ restrictCaller: true }, /no option "restrictCaller"/],
  [{ outbox: { itemMax: 1 } }, /^outbox: .*itemMax/],
])("a misspelt option is refused: %j", (misspelt, message) => {
  const create = () => createRouter({ routerId: "a/b", backend: memoryWorld().backend(), queries: {}, ...misspelt });
  expect(create).toThrow(expect.objectContaining({ code: "bad_config", message: expect.stringMatching(message) }));
});
