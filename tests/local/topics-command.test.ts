import { agentInboxTopic } from "@drasi-agent-router/contracts";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { deployed, settingsOf } from "../support/deployed.ts";
import { spawnCommand, testScope } from "../support/index.ts";

async function topics(...args) {
  const child = spawnCommand(testScope(), { args: ["topics", ...args] });
  return { code: (await child.exited).code, stdout: child.stdout, stderr: child.stderr };
}

test("for the shipped agent it prints the shipped scopes and access patch", async () => {
  const agent = "applications/checkout-sre/CheckoutSRE";
  const pubsub = deployed("dapr/agent-pubsub.yaml");
  const { subscriptionScopes, publishingScopes } = settingsOf(pubsub);
  expect(parse((await topics(agent)).stdout).components).toEqual([
    { namespace: "applications", scopes: pubsub.scopes, subscriptionScopes, publishingScopes },
  ]);
  expect(parse((await topics(agent, "--format", "access-patch")).stdout)).toEqual(deployed("drasi/access-patch.yaml"));
});

test("any name stays text, and an app's agents share one entry in its namespace's scopes", async () => {
  const names = [
    "no",
    "1e3",
    ' a/b: "c" #\\',
    `${"long ".repeat(30)}\n---\nscopes: [x]\n`,
    "\u001b[2J\u202e\u0085\u2028\uffff😀",
  ];
  const { stdout } = await topics("--router-id", "a/b", ...names.map((name) => `shop/buyer/${name}`), "data/buyer/A");
  expect(stdout.replaceAll("\n", "")).toMatch(/^[ -~😀]+$/u);
  const { agents, components } = parse(stdout, { version: "1.1" });
  const inboxOf = (agent_name) => agentInboxTopic("a/b", { namespace: "shop", app_id: "buyer", agent_name });
  const inShop = agents.slice(0, -1);
  expect(inShop).toMatchObject(names.map((name) => ({ name, inboxTopic: inboxOf(name) })));
  expect(components).toMatchObject([
    { namespace: "shop", scopes: ["buyer"], publishingScopes: `buyer=${inShop.map((each) => each.deadLetterTopic)}` },
    { namespace: "data", scopes: ["buyer"], publishingScopes: `buyer=${agents.at(-1).deadLetterTopic}` },
  ]);
});

test.each([
  [["shop/Buyer"], /must be <namespace>\/<app-id>\/<agent-name>/],
  [["shop/buyer;other/A"], /scopes cannot express/],
  [["shop/buyer/A", "--router-id", "router"], /--router-id must be/],
  [["shop/buyer/A", "--router-id", "a/router", "--format", "kustomize"], /<name>-reaction/],
  [["shop/buyer/A", "data/buyer/A", "--format", "kustomize"], /once for each namespace/],
  [["drasi-system/buyer/A", "--format", "kustomize"], /another namespace than the router's/],
  [["shop/buyer/A", "--mcp-reaction", "a\nb", "--format", "kustomize"], /Kubernetes does not take the name "a\\nb"/],
])("%j is refused, and nothing is printed", async (args, message) => {
  expect(await topics(...args)).toEqual({ code: 2, stdout: "", stderr: expect.stringMatching(message) });
});
