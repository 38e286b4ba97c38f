import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { codeBlocks, runPage } from "../support/doc-code.ts";
import { frameworkGuideRuns, guideRuns } from "../support/guide-runs.ts";
import { repositoryRoot, testScope } from "../support/index.ts";
import { delivery } from "../support/rig.ts";

const text = JSON.stringify(JSON.parse(delivery({ incarnation: "1" })).data).replace('"id":1', '"id":9007199254740993');
const givenText = `const text = ${JSON.stringify(text)};`;
const mountsAdminHandler = {
  before: `import { startTestRouter } from "drasi-agent-router/testing";
    import { Server } from "node:http";
    const agent = await (await startTestRouter({ queries: ["q"] })).startAgent({ onWake() {} });
    const { listen } = Server.prototype;
    const listening = new Promise((resolve) => (Server.prototype.listen = function (...args) {
      return listen.call(this, ...args, () => resolve(this.address().port));
    }));`,
  after: "console.log((await fetch(`http://127.0.0.1:${await listening}/admin/status`)).status);",
  env: { ADMIN_TOKEN: "try" },
  prints: "401",
};

/** The service is down for more calls than a wake has attempts, and then refuses one row of two. */
const meetsAnOutage = {
  before: `import { createServer } from "node:http";
    import { json } from "node:stream/consumers";
    import { startTestRouter } from "drasi-agent-router/testing";
    const keys = new Set();
    let calls = 0;
    const service = createServer(async (request, response) => {
      const { id } = await json(request);
      keys.add(request.headers["idempotency-key"]);
      response.writeHead(++calls <= 12 ? 503 : id === 2 ? 422 : 200).end();
    });
    await new Promise((resolve) => service.listen(0, "127.0.0.1", resolve));
    process.env.NOTIFY_URL = "http://127.0.0.1:" + service.address().port;`,
  after: `const router = await startTestRouter({ queries: ["q"], handlerMsMax: 30_000 });
    const agent = await router.startAgent({ ...handlers, subscriptions: { q: {} } });
    await router.emit("q", [{ after: { id: 1 } }, { after: { id: 2 } }]);
    const { handled, dead } = (await agent.status()).counts;
    console.log(JSON.stringify({ handled, dead, keys: keys.size }));`,
  prints: '{"handled":1,"dead":1,"keys":2}',
};

/** The memory broker loses nothing, so the second of three deliveries is kept from it. */
const meetsAGap = {
  before: `import { createAgent } from "drasi-agent-router/consumer";
    import { createRouter } from "drasi-agent-router/router";
    import { memory } from "drasi-agent-router/runtime";`,
  after: `const [backend, routerId] = [memory(), "local/router"];
    const publish = backend.publisher.publish.bind(backend.publisher);
    backend.publisher.publish = async (topic, text) => text.includes('"seq":2,') || publish(topic, text);
    const router = createRouter({ routerId, backend, queries: { q: { title: "Q", description: "Q." } } });
    const subscriber = { namespace: "local", app_id: "shop", agent_name: "Billing" };
    const agent = createAgent({ routerId, subscriber, backend, gaps: { delayMs: 1000 }, onWake() {}, ...handlers });
    await router.start();
    await agent.start();
    await agent.subscribe("q");
    for (const sequence of [1, 2, 3]) {
      await router.route({ query_id: "q", sequence, timestamp: new Date().toISOString(), results: [{ type: "ADD", data: {} }] });
    }
    while ((await agent.status()).gaps.count === 0) await new Promise((resolve) => setTimeout(resolve, 100));
    await agent.stop();
    await router.stop();`,
  prints: "1 changes of q never came",
};

const postsAWake = {
  before: `import { createServer } from "node:http";
    import { startTestRouter } from "drasi-agent-router/testing";
    const receiver = createServer((request, response) => request.on("end", () => response.end()).pipe(process.stdout));
    await new Promise((resolve) => receiver.listen(0, "127.0.0.1", resolve));
    process.env.WEBHOOK_URL = "http://127.0.0.1:" + receiver.address().port;`,
  after: `const router = await startTestRouter({ queries: ["q"], handlerMsMax: 30_000 });
    await router.startAgent({ ...handlers, subscriptions: { q: {} } });
    await router.emit("q", { after: { id: 1 } });`,
  env: { WEBHOOK_SECRET: btoa("x".repeat(32)) },
  prints: '"after":{"id":1}',
};

/** One parcel changes once a second, five times. */
const hasADayOfHistory = {
  before: `import { appendFileSync } from "node:fs";
    for (let sequence = 1; sequence <= 5; sequence++) {
      const [at, row] = [sequence * 1000, { parcelId: 1 }];
      const rows = { addedResults: [], updatedResults: [{ before: row, after: row }], deletedResults: [] };
      const event = { kind: "change", queryId: "late-parcels", sequence, sourceTimeMs: at, at, ...rows };
      appendFileSync("day.jsonl", JSON.stringify(event) + "\\n");
    }`,
  prints: "1 wakes, not 2",
};

/** A reaction is sent changes until the page's client prints one. */
const servesEvents = {
  before: `import { createMcpReaction } from "@drasi-agent-router/mcp-reaction";
    import { eventRoute, packChanges, wrapPackedEvent } from "@drasi-agent-router/reaction";
    import { memoryWorld } from "@drasi-agent-router/runtime/testing";
    const [backend, queryId] = [memoryWorld().backend(), "late-parcels"];
    const reaction = createMcpReaction({ backend, queries: { [queryId]: {} }, gateway: { port: 0 } });
    await reaction.start();
    process.env.MCP_URL = reaction.url;
    const changes = [{ after: '{"parcelId":7}' }, { after: '{"parcelId":104}' }];
    let sequence = 0;
    setInterval(() => {
      const json = packChanges({ queryId, sequence: ++sequence, sourceTimeMs: 1, changes });
      backend.request({ method: "POST", url: eventRoute(queryId), body: wrapPackedEvent({ id: "1", queryId, json }) });
    }, 100);
    const { log } = console;
    console.log = (...words) => (log(...words), process.exit());`,
  prints: "i { parcelId: 104 }",
};

const pages = {
  "docs/guides/wake-an-mcp-host.md": servesEvents,
  ...guideRuns,
  "docs/guides/wake-a-webhook.md": postsAWake,
  "docs/guides/notice-lost-changes.md": meetsAGap,
  "docs/guides/be-on-call.md": mountsAdminHandler,
  "docs/guides/forecast-wakes-and-cost.md": hasADayOfHistory,
  "docs/guides/when-the-handler-fails.md": meetsAnOutage,
  "docs/reference/dapr.md": {
    before: `import { agentInboxTopic } from "drasi-agent-router/contracts";
      import { dapr, embedded } from "drasi-agent-router/runtime";
      const [routerId, subscriber] = ["local/router", { namespace: "local", app_id: "shop", agent_name: "Billing" }];`,
    prints: "",
  },
  "docs/reference/router.md": {
    after: 'console.log((await import("node:fs")).existsSync("drasi.db"));',
    prints: "true",
  },
  "docs/reference/protocol.md": {
    before: givenText,
    after: 'console.log(again.match(/"id":\\d+/)[0]);',
    prints: /^drasi-ai1-6yqocy32t35jddui3sl5mkfsse7eeigdr5vklfeskji77pe4hr2a\n.*\n"id":9007199254740993$/m,
  },
  "packages/contracts/README.md": {
    before: givenText,
    after: "console.log(delivery.event.payload.after);",
    prints: "993n",
  },
};

test.each(Object.entries(pages))("the code in %s runs", async (page, { prints, ...setting }) => {
  expect(await runPage(testScope(), page, setting)).toMatch(prints);
});

test("every other page with code has it from an example that is run, or is run on real Dapr or PostgreSQL", () => {
  const all = readdirSync(join(repositoryRoot, "docs"), { recursive: true, encoding: "utf8" })
    .filter((name) => name.endsWith(".md"))
    .map((name) => `docs/${name}`)
    .sort();
  expect(
    all.filter((page) => codeBlocks(page).length > 0 && !(page in pages) && !(page in frameworkGuideRuns)),
  ).toEqual([
    "docs/guides/follow-live-results.md",
    "docs/guides/handle-untrusted-rows.md",
    "docs/guides/let-a-model-set-filters.md",
    "docs/guides/run-a-dapr-workflow.md",
    "docs/guides/test-your-agent.md",
    "docs/reference/adapters.md",
    "docs/start/draft-replies.md",
  ]);
});
