import { agentRoutes, consoleRoutes, routerRoutes } from "@drasi-agent-router/admin";
import { embedded } from "@drasi-agent-router/runtime/backends";
import { beforeAll, describe, expect, test } from "vitest";
import { createRemoteConsole, createRouterWithConsole } from "../../apps/cli/src/console.ts";
import { listen } from "../support/commands.ts";
import { consoleRig, send, signIn, tokens } from "../support/console-server.ts";
import { eventually, suiteScope, testScope } from "../support/index.ts";

const scope = suiteScope();
let r;
beforeAll(async () => {
  r = await consoleRig(scope, { access: { origins: ["https://ops.example.com"] } });
});

const everyRoute = Object.entries(consoleRoutes).map(([name, route]) => ({ name, ...route }));
const protectedRoutes = everyRoute.filter(({ access }) => access !== "public");

/** A route's guard comes before its arguments, so none are needed. */
const call = (base, { method, path }, headers) =>
  send(base.replace(/\/$/, "") + path, { method, headers, body: method === "POST" ? "{}" : undefined });

test("only the session's own routes are public, and these are all that a viewer may call", () => {
  const named = (access) => everyRoute.filter((route) => route.access === access).map(({ name }) => name);
  expect(named("public")).toEqual(["session", "signIn", "signOut"]);
  expect(named("view")).toEqual([
    "overview",
    "agents",
    "queries",
    "query",
    "story",
    "agent",
    "needsYou",
    "listLetters",
  ]);
});

describe.each(protectedRoutes)("$method $path", (route) => {
  test("refuses without a session, even with the token itself", async () => {
    const [name] = r.admin.cookie.split("=");
    for (const headers of [{}, { authorization: `Bearer ${tokens.admin}` }, { cookie: `${name}=${tokens.admin}` }]) {
      expect((await call(r.url, route, headers)).status).toBe(401);
    }
  });

  test("takes the admin, and the viewer only if it shows no rows and changes nothing", async () => {
    expect((await call(r.url, route, { cookie: r.admin.cookie })).status).toBeOneOf([200, 422]);
    const { status } = await call(r.url, route, { cookie: r.viewer.cookie });
    expect(status).toBeOneOf(route.access === "view" ? [200, 422] : [403]);
  });
});

test.each(everyRoute)("$method $path refuses another site, even with the admin's cookie", async (route) => {
  const others = [
    { origin: "https://other.example" },
    { origin: "http://127.0.0.1:1" },
    { origin: "null" },
    { "sec-fetch-site": "same-site" },
    { "sec-fetch-site": "cross-site" },
    { host: "other.example", origin: "http://other.example" },
    ...(route.method === "POST" ? [{ "content-type": "text/plain" }] : []),
  ];
  for (const headers of others) {
    expect((await call(r.url, route, { cookie: r.admin.cookie, ...headers })).status, JSON.stringify(headers)).toBe(
      403,
    );
  }
});

test("the router and an agent serve every route of the contract, and each refuses all but the admin token", async () => {
  const agentUrl = await listen((await r.startAgent("Guarded")).adminHandler({ token: tokens.admin }));
  const bearer = (token) => ({ authorization: `Bearer ${token}` });
  for (const [base, routes] of [
    [r.routerUrl, routerRoutes],
    [agentUrl, agentRoutes],
  ]) {
    for (const route of Object.values(routes)) {
      const statuses = [];
      for (const headers of [
        {},
        bearer(tokens.viewer),
        { cookie: r.admin.cookie },
        { ...bearer(tokens.admin), origin: "https://other.example" },
      ]) {
        statuses.push((await call(base, route, headers)).status);
      }
      expect(statuses, route.path).toEqual([401, 401, 401, 403]);
      expect((await call(base, route, bearer(tokens.admin))).status, route.path).toBeOneOf([200, 422]);
    }
  }
});

test("an agent with no token serves exactly the contract's routes, and only those that show no rows", async () => {
  const agentUrl = await listen((await r.startAgent("Open")).adminHandler());
  const { routes } = JSON.parse((await send(`${agentUrl}/nothing`)).text);
  const declared = Object.values(agentRoutes);
  expect(routes.sort()).toEqual([...declared.map(({ method, path }) => `${method} ${path}`), "GET /metrics"].sort());
  for (const route of declared) {
    expect((await call(agentUrl, route, {})).status, route.path).toBeOneOf(
      route.access === "view" ? [200, 422] : [403],
    );
  }
});

test("a token is exchanged for a cookie that scripts cannot read, until its owner signs out", async () => {
  const asking = { method: "POST", body: JSON.stringify({ token: tokens.admin }) };
  const answer = await send(`${r.url}api/session`, asking);
  expect(answer.headers["set-cookie"]).toEqual([
    expect.stringMatching(/^drasi-console-[\w-]{8}=[\w-]{43}; Max-Age=43200; HttpOnly; SameSite=Strict$/),
  ]);
  expect(JSON.parse(answer.text)).toEqual({ role: "admin", needs_token: true, is_embedded: true });
  const proxied = { host: "ops.example.com", origin: "https://ops.example.com", "sec-fetch-site": "same-origin" };
  expect((await send(`${r.url}api/session`, { ...asking, headers: proxied })).headers["set-cookie"][0]).toMatch(
    /; Secure$/,
  );

  const { api } = await signIn(r.url, tokens.admin);
  expect(await api.signOut()).toMatchObject({ role: null });
  await expect(api.overview()).rejects.toMatchObject({ status: 401, code: "unauthorized" });
  await expect(api.signIn({ token: "wrong" })).rejects.toMatchObject({ status: 401 });
  expect(JSON.stringify(r.log.lines)).not.toMatch(/admin-token|view-token|wrong/);
});

test("the view-only token is shown no row, filter or instruction, and the audit holds none", async () => {
  const agent = await r.startAgent("Asker", {
    subscriptions: { q: { key: ["id"], where: 'after.note != "SECRET-filter"', instructions: "SECRET instructions" } },
    onWake: ({ changes: [change], askApproval }) =>
      askApproval({ change, action: "SECRET action", note: "SECRET note", timeoutMs: 600_000 }),
    onResume() {},
  });
  await r.insert('{"id":"SECRET-key","note":"SECRET row"}');
  await eventually(async () => (await r.api.needsYou()).approvals.length === 1);
  await r.api.replay({
    agent: agent.name,
    query_id: "q",
    key: { id: "SECRET-other" },
    where: 'after.note == "SECRET"',
  });
  const screens = (api) =>
    Promise.all([
      api.story({ query_id: "q", key: { id: "SECRET-key" }, agent: agent.name }),
      api.agent({ agent: agent.name }),
      api.needsYou(),
      api.query({ query_id: "q" }),
      api.overview(),
    ]);
  const hasSecret = (answers) => answers.map((answer) => JSON.stringify(answer).includes("SECRET"));
  expect(hasSecret(await screens(r.api))).toEqual([true, true, true, false, false]);
  const seen = await screens(r.viewer.api);
  expect(hasSecret(seen)).toEqual([false, false, false, false, false]);
  expect(seen[0]).toMatchObject({ is_in_result: null, agents: [{ verdict: { reason: "open_approval" } }] });
  expect(seen[2].approvals).toMatchObject([{ agent: agent.name, action: null }]);

  await screens(r.api);
  const audited = (message) => r.log.lines.filter((line) => line.message === message).map(({ fields }) => fields);
  const looks = audited("An operator looked at rows in the console.");
  expect(looks.map(({ role, route }) => `${role} ${route}`).sort()).toEqual([
    "admin /api/agent",
    "admin /api/needs-you",
    "admin /api/story",
  ]);
  expect(audited("An operator acted in the console.").slice(-2)).toMatchObject([
    { audit: true, route: "/api/query/test-change", role: "admin", query_id: "q", outcome: "ok" },
    { route: "/api/agent/replay", agent: agent.name, session: looks[0].session },
  ]);
  expect(JSON.stringify(r.log.lines)).not.toContain("SECRET");
});

test("with no token only loopback is served, and all of it", async () => {
  const served = createRemoteConsole({ url: r.routerUrl, port: 0 });
  testScope().defer(() => served.stop());
  await served.start();
  expect(JSON.parse((await send(`${served.url}api/session`)).text)).toEqual({
    role: "admin",
    needs_token: false,
    is_embedded: false,
  });
  for (const route of everyRoute) {
    for (const headers of [{ host: "192.0.2.1" }, { host: "other.example" }, { origin: "https://other.example" }]) {
      expect((await call(served.url, route, headers)).status).toBe(403);
    }
  }
  expect((await send(served.url, { headers: { host: "other.example" } })).status).toBe(403);
  const { router_fault } = JSON.parse((await send(`${served.url}api/overview`)).text);
  expect(router_fault).toMatchObject({ code: "access_refused", message: expect.stringContaining("admin token") });
});

test.each([
  [{ host: "0.0.0.0" }, "only loopback"],
  [{ origins: ["https://ops.example.com"] }, "only loopback"],
  [{ viewToken: "v" }, "VIEW_TOKEN needs ADMIN_TOKEN"],
  [{ adminToken: "v", viewToken: "v" }, "must differ"],
  [{ adminToken: "a", origins: ["https://ops.example.com/console"] }, "no path"],
  [{ path: "/console/" }, "no slash at its end"],
])("a console with %j is refused", (options, message) => {
  expect(() => createRemoteConsole({ url: r.routerUrl, port: 0, ...options })).toThrow(message);
});

test("a router that listens beyond loopback serves no console without a token", () => {
  const backend = embedded({ path: `${testScope().directory()}/drasi.db`, port: 0, host: "0.0.0.0" });
  expect(() => createRouterWithConsole({ routerId: "local/router", backend, queries: {} })).toThrow("only loopback");
});
