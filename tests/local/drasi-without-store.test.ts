import { expect, test } from "vitest";
import { deployed } from "../support/deployed.ts";
import { spawnCommand, testScope } from "../support/index.ts";
import { queryFolder } from "../support/mcp-reaction.ts";

const { routerId, egressPubsubName } = deployed("drasi/router-reaction.yaml").spec.properties;
const noStore =
  /StateStoreName is not set.*Drasi 0\.10 ignores.*state store of your own.*docs\/guides\/deploy-on-kubernetes\.md/;

// Drasi 0.10 gives a reaction its properties and PubsubName, and no store.
test.each([
  ["serve", { routerId, egressPubsubName }, noStore],
  ["mcp-reaction", { ROWS_FROM: "events" }, noStore],
  ["serve", { routerId }, /egressPubsubName is not set.*in the Reaction's properties/],
])("under Drasi, %s with %j says what it needs, and advises no flag", async (command, properties, message) => {
  const scope = testScope();
  const env = { ...properties, PubsubName: "drasi-pubsub-sre-router", QueryConfigPath: queryFolder(scope, {}) };
  const child = spawnCommand(scope, { args: [command], env });
  expect([(await child.exited).code, child.lines()]).toEqual([2, [expect.stringMatching(message)]]);
  expect(child.output).not.toContain("--embedded");
});
