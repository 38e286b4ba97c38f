// How the code of each guide to an agent's options is run on the test router, and what it must print.

const importsTestRouter = 'import { startTestRouter } from "drasi-agent-router/testing";';
const startsRouter = `const keyed = (column) => ({ title: "T", description: "D", key: [column] });
  const queries = { "urgent-tickets": keyed("id"), "late-orders": keyed("id"), shipped: keyed("orderId") };
  const router = await startTestRouter({ queries, handlerMsMax: 30_000 });
  const tickets = (...rows) => router.publish("urgent-tickets", rows.map((after) => ({ after })));`;
const startsAgent = "const agent = await router.startAgent(options);";

export const guideRuns = {
  "docs/guides/start-from-current-rows.md": {
    before: importsTestRouter,
    after: `${startsRouter} await tickets({ id: 1 });
      ${startsAgent} await router.settle();
      await router.emit("urgent-tickets", { after: { id: 2 } });
      await router.publish("urgent-tickets", { before: { id: 1 } });
      await router.settle();
      await options.onGap({ queryId: "urgent-tickets" });
      await router.settle();`,
    prints: "already urgent: 1\ni 2\nd 1\nalready urgent: 2\n",
  },
  "docs/guides/replay-past-changes.md": {
    before: `${importsTestRouter}
      const queries = { "urgent-tickets": { title: "T", description: "D", history: "7d" } };
      const router = await startTestRouter({ queries, handlerMsMax: 30_000 });
      const onWake = ({ changes }) => console.log(changes.map(({ isReplay, after }) => [!!isReplay, after.id]).join(" "));
      const agent = await router.startAgent({ onWake, subscriptions: { "urgent-tickets": {} } });
      await router.emit("urgent-tickets", [1, 2, 3].map((id) => ({ after: { id } })));
      Date.now = () => router.clock.now();`,
    after: "await router.settle();",
    prints: "2 changes would be sent\ntrue,2 true,3\n",
  },
  "docs/guides/skip-what-is-settled.md": {
    before: importsTestRouter,
    after: `${startsRouter} ${startsAgent} await tickets({ id: 1 }, { id: 2 });
      await router.publish("urgent-tickets", [{ before: { id: 1 } }, { before: { id: 2 }, after: { id: 2, subject: "new" } }]);
      console.log((await router.settle())[0].changes.length);`,
    prints: "draft a reply to 2 new\n1\n",
  },
  "docs/guides/serve-many-customers.md": {
    before: importsTestRouter,
    after: `${startsRouter} ${startsAgent}
      await tickets({ id: 1, customer_id: 7 }, { id: 2, customer_id: 8 }, { id: 3, customer_id: 7 });
      await router.settle();`,
    prints: "customer 7 has 2\ncustomer 8 has 1\n",
  },
  "docs/guides/wait-for-a-row-or-a-person.md": {
    before: importsTestRouter,
    after: `${startsRouter} ${startsAgent}
      await router.publish("shipped", { after: { orderId: 1 } });
      await router.emit("late-orders", [1, 2, 3, 200].map((id) => ({ after: { id, total: id } })));
      await router.emit("shipped", { after: { orderId: 2 } });
      await agent.decide((await agent.approvals())[0].id, { approved: true });
      await router.settle();
      await router.clock.advance(4 * hour);
      console.log((await router.settle()).map(({ outcome }) => outcome).join());`,
    prints: "order 1 has shipped\norder 2 has shipped\nrefund 200 for order 200\ntimeout\n",
  },
};

/** Those that need an agent framework. */
export const frameworkGuideRuns = {
  "docs/guides/cap-tokens-and-money.md": {
    before: `${importsTestRouter} import { MockLanguageModelV3 } from "ai/test";
      const usage = { inputTokens: { total: 1_000 }, outputTokens: { total: 200 } };
      const model = new MockLanguageModelV3({ doGenerate: { content: [], warnings: [], finishReason: { unified: "stop" }, usage } });
      const prices = { inputPerMillion: 3, outputPerMillion: 15 };`,
    after: `${startsRouter} ${startsAgent} await agent.subscribe("urgent-tickets");
      await router.emit("urgent-tickets", { after: { id: 1 } });
      console.log(JSON.stringify((await agent.status()).spend));`,
    prints: '{"used":{"tokens":1200,"cost":0.006},"left":{"tokens":1998800,"cost":19.994}}',
  },
};
