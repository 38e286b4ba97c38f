// What is pinned here is kept for ever. After a change made on purpose, run this file with `--update`.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { createMcpReaction } from "@drasi-agent-router/mcp-reaction";
import { Command } from "commander";
import { createLiveClient } from "drasi-agent-router/mcp-client";
import { dapr } from "drasi-agent-router/runtime";
import { startTestRouter } from "drasi-agent-router/testing";
import ts from "typescript";
import { expect, onTestFinished, test, vi } from "vitest";
import manifest from "../../package.json" with { type: "json" };
import { RouteTable } from "../../packages/runtime/src/backends/route-table.ts";
import { command, listen } from "../support/commands.ts";
import { repositoryRoot } from "../support/index.ts";
import { rig } from "../support/rig.ts";

const lines = (items) => [...new Set<string>(items)].sort().join("\n");
const wrapped = (heading, names) =>
  `${heading}: ${names.toSorted().join(" ")}`.replace(/(?=.{106})(.{1,105}) /g, "$1\n    ");

/** Read from the syntax alone, since `verbatimModuleSyntax` makes every re-exported type say so. */
function exportsOf(path) {
  const text = readFileSync(join(repositoryRoot, path), "utf8");
  return ts.createSourceFile(path, text, ts.ScriptTarget.Latest, true).statements.flatMap((statement) => {
    if (ts.isExportDeclaration(statement)) {
      expect(statement.exportClause?.elements, `${path} must list its exports by name`).toBeDefined();
      return statement.exportClause.elements.map((each) => [each.name.text, statement.isTypeOnly || each.isTypeOnly]);
    }
    if (!/^export\b/.test(statement.getText())) return [];
    const isType = ts.isInterfaceDeclaration(statement) || ts.isTypeAliasDeclaration(statement);
    return (statement.declarationList?.declarations ?? [statement]).map(({ name }) => [
      name?.text ?? "default",
      isType,
    ]);
  });
}

test("each subpath's values and types", () => {
  const listed = Object.entries(manifest.exports).flatMap(([subpath, target]) => {
    if (typeof target === "string") return [];
    const found = exportsOf(target["drasi-source"]);
    const [values, types] = [false, true].map((wanted) =>
      found.flatMap(([name, isType]) => (isType === wanted ? name : [])),
    );
    return [wrapped(subpath, values), ...(types.length > 0 ? [wrapped("  types", types)] : [])];
  });
  expect(listed.join("\n")).toMatchInlineSnapshot(`
    "./contracts: AgentDelivery ChangeSource ContractError DeleteEvent DeletePayload InsertEvent InsertPayload
        JsonNumber ListQueriesRequest ListQueriesResponse Operation Query RouterId SubscribeRequest
        SubscribeResponse Subscriber ToolError UnsubscribeRequest UnsubscribeResponse UpdateEvent UpdatePayload
        agentDeadLetterTopic agentInboxTopic decodeJson encodeJson parse parseCatalog resolvedSchema
        routerDeadLetterTopic rowEventId schemas toWire
      types: JsonValue Row
    ./runtime: CodedError ConfigError PublishError StorageError dapr embedded memory
      types: Backend Clock DaprOptions EmbeddedOptions Logger
    ./consumer: GiveUp RetryAfter SubscriptionError createAgent wakePrompt
      types: Agent AgentDeadLetter AgentOptions AgentStatus AgentWake Approval AuditRecord Change
        ColumnOptions DataPrompt DeadLetterFilter DeadLetterResult Explanation Gap LaneStatus Pacing QueryOptions
        Replay ReplayOptions ReplayPreview Resume SpendOptions SubscribeOptions Subscription SubscriptionRequest
        Tool ToolOptions ToolResult Usage Wake WakeHandler
    ./mcp-client: LiveClientError createLiveClient markAsData
      types: Alert ChangeHandler ChangeInfo ColumnOptions Drained GapReason HandlerFailures Limits LiveChange
        LiveClient LiveClientErrorCode LiveClientOptions LiveQuery LiveRows LiveStatus LiveToolOptions
        QueryOptions SubscriptionRequest SubscriptionStore SyntheticChange Tool TurnBuffer
    ./router: createRouter
      types: QueryConfig QueryResult Router RouterOptions
    ./testing: forecast startTestRouter
      types: Forecast ForecastOptions ForecastOutcome ForecastSettings TestAgentOptions TestChange TestClock
        TestRouter TestRouterOptions TestWake
    ./adapters/dapr-workflow: readWorkflowInput workflowHandler
      types: WorkflowOptions WorkflowWake
    ./adapters/webhook: webhook
      types: WebhookOptions
    ./adapters/ai-sdk: toAiSdkTools usageOf
      types: Prices
    ./adapters/openai-agents: toOpenAIAgentsTools usageOf
      types: Prices
    ./adapters/langchain: toLangChainTools usageOf
      types: Prices
    ./adapters/mastra: toMastraTools usageOf
      types: Prices"
  `);
});

test("the members of what the factories make", async () => {
  const r = await rig();
  const { backend: _, ...agent } = r.create();
  const testRouter = await startTestRouter({ queries: ["parcels"] });
  const made = { router: r.router, agent, liveClient: createLiveClient({ url: "http://127.0.0.1/" }), testRouter };
  const listed = Object.entries({ ...made, testClock: testRouter.clock }).map(([name, each]) =>
    wrapped(name, Object.keys(each)),
  );
  expect(listed.join("\n")).toMatchInlineSnapshot(`
    "router: callTool route start stop url
    agent: adminHandler approvals audit cancelReplay deadLetters decide discardDeadLetters explain inbox
        listQueries listSubscriptions pause redriveDeadLetters replay replays resume resync rows start status
        stop subscribe tools unsubscribe
    liveClient: buffer cached close discover inject read start status subscribe tools unsubscribe
    testRouter: clock emit play publish settle startAgent stop
    testClock: advance now setTimer"
  `);
});

test("each command's arguments and flags", async () => {
  const parse = vi.spyOn(Command.prototype, "parseAsync");
  onTestFinished(() => parse.mockRestore());
  await command("--version");
  const describe = (each, parents) => {
    const words = [...parents, [each.name(), ...each.aliases()].join("|")];
    const operands = each.registeredArguments.map((operand) => {
      const name = `${operand.name()}${operand.variadic ? "..." : ""}`;
      return operand.required ? `<${name}>` : `[${name}]`;
    });
    const flags = each.options.map(({ flags }) => flags.replace(/ [<[].*/, "=").replace(", ", "|"));
    const below = each.commands.flatMap((child) => describe(child, each.parent ? words : []));
    return [wrapped([...words, ...operands].join(" "), flags).trimEnd(), ...below];
  };
  expect(describe(parse.mock.contexts[0], []).join("\n")).toMatchInlineSnapshot(`
    "drasi-agent-router: -V|--version
    demo: --live --port=
    emit: --after= --before= --file= --query= --sequence= --url=
    serve: --console --console-path= --database= --drasi-server= --embedded= --history= --host= --origin=
        --port= --queries= --rows-from=
    console: --agent-url= --console-path= --host= --origin= --port= --url=
    mcp-reaction: --database= --drasi-server= --embedded= --events-port= --history= --host= --port=
        --queries=
    status: --agent-url= --agent= --json --limit= --url=
    queries: --json --url=
    tail: --json --url= -f|--follow -n|--limit=
    explain: --agent-url= --agent= --json --key= --query= --url=
    dead-letters:
    dead-letters list: --agent-url= --agent= --json --limit= --query= --reason= --since= --until= --url=
    dead-letters show <id>: --agent-url= --json --url=
    dead-letters redrive [ids...]: --agent-url= --agent= --all --dry-run --json --per-second= --query=
        --reason= --since= --until= --url=
    dead-letters discard [ids...]: --agent-url= --agent= --all --dry-run --json --query= --reason= --since=
        --until= --url=
    rules:
    rules list: --agent= --json --query= --url=
    rules remove: --agent= --all --dry-run --json --query= --url=
    retire <agent>: --dry-run --json --url=
    allow <agent>: --json --url=
    resubscribe: --agent-url= --json
    resync: --agent-url= --json --query=
    pause: --agent-url= --json
    resume: --agent-url= --json
    approvals:
    approvals list: --agent-url= --json --limit=
    approvals approve <id>: --agent-url= --by= --json --yes
    approvals reject <id>: --agent-url= --by= --json
    export: --agent-url= --json --url= -o|--output=
    import <file>: --agent-url= --dry-run --json --url=
    history:
    history export: --json --key= --query= --since= --until= --url=
    history forget: --all-matching --json --key= --query= --url=
    replay:
    replay start: --agent-url= --dry-run --gap= --json --key= --query= --since= --until= --where=
    replay list: --agent-url= --json
    replay cancel <id>: --agent-url= --json
    forecast: --agent-url= --batch-size= --batch-wait= --changed= --coalesce= --concurrency= --file= --json
        --key= --operations= --present= --proposed= --query= --since= --stale= --until= --url= --wake-cost=
        --wake-time= --wake-tokens= --wakes-max= --where=
    doctor: --database= --embedded= --json --metrics-port= --no-canary --queries=
    triggers: --database= --queries=
    topics <agent...>: --format= --mcp-reaction= --router-id="
  `);
});

test("each HTTP route", async () => {
  const add = vi.spyOn(RouteTable.prototype, "add");
  onTestFinished(() => add.mockRestore());
  const mountedBy = async (make) => {
    add.mockClear();
    await make();
    const mounts = add.mock.calls.flat(2);
    return lines(mounts.map(({ method, path, isPrefix }) => `${method} ${path}${isPrefix ? "*" : ""}`));
  };
  const r = await rig();

  expect(
    await mountedBy(() => dapr({ port: 0, pubsubName: "broker", stateStoreName: "state" })),
  ).toMatchInlineSnapshot(`
    "GET /dapr/subscribe
    GET /healthz
    GET /metrics"
  `);
  expect(await mountedBy(() => r.startRouter())).toMatchInlineSnapshot(`
    "DELETE /mcp
    GET /admin/activity
    GET /admin/agents
    GET /admin/dead-letters
    GET /admin/dead-letters/show
    GET /admin/decisions
    GET /admin/export
    GET /admin/inboxes
    GET /admin/listeners
    GET /admin/queries
    GET /admin/rules
    GET /admin/status
    GET /healthz
    GET /mcp
    GET /metrics
    GET /readyz
    POST /_drasi/dead-letters
    POST /_drasi/events/*
    POST /_drasi/events/parcels
    POST /_drasi/events/vans
    POST /admin/dead-letters/discard
    POST /admin/dead-letters/redrive
    POST /admin/explain
    POST /admin/history
    POST /admin/history/forget
    POST /admin/import
    POST /admin/rows
    POST /admin/rules/remove
    POST /admin/subscribers/allow
    POST /admin/subscribers/remove-rules
    POST /admin/subscribers/retire
    POST /mcp
    POST /rows"
  `);
  expect(await mountedBy(() => r.start())).toMatchInlineSnapshot(`
    "GET /healthz
    GET /metrics
    POST /_drasi/inbox/drasi-ad1-wgqhhs6ychzspw2vrajljon6g4n5d6lxjr2zn4pnwhfainrsuqfa
    POST /_drasi/inbox/drasi-ai1-wgqhhs6ychzspw2vrajljon6g4n5d6lxjr2zn4pnwhfainrsuqfa"
  `);
  const queries = { parcels: {} };
  expect(await mountedBy(() => createMcpReaction({ backend: r.world.backend(), queries }))).toMatchInlineSnapshot(`
    "GET /healthz
    GET /metrics
    POST /_drasi/events/*
    POST /_drasi/events/parcels
    POST /admin/history
    POST /admin/history/forget"
  `);

  const admin = await listen(r.create().adminHandler());
  expect(lines((await (await fetch(`${admin}/unknown`)).json()).routes)).toMatchInlineSnapshot(`
    "GET /admin/activity
    GET /admin/approvals
    GET /admin/dead-letters
    GET /admin/dead-letters/show
    GET /admin/export
    GET /admin/replays
    GET /admin/settings
    GET /admin/status
    GET /admin/subscriptions
    GET /admin/wakes
    GET /metrics
    POST /admin/approvals/decide
    POST /admin/dead-letters/discard
    POST /admin/dead-letters/redrive
    POST /admin/explain
    POST /admin/import
    POST /admin/pause
    POST /admin/replay
    POST /admin/replays/cancel
    POST /admin/resubscribe
    POST /admin/resume
    POST /admin/resync"
  `);
});

test("the MCP reaction's own listener has one path, and takes three methods there", async () => {
  const reaction = createMcpReaction({
    backend: (await rig()).world.backend(),
    queries: {},
    gateway: { host: "127.0.0.1", port: 0 },
  });
  onTestFinished(() => reaction.stop());
  await reaction.start();
  const refused = await fetch(reaction.url, { method: "PUT" });
  expect([refused.status, refused.headers.get("allow")]).toEqual([405, "GET, POST, DELETE"]);
  expect((await (await fetch(`${reaction.url}/mcp`)).json()).error.message).toBe("MCP is served at /.");
});
