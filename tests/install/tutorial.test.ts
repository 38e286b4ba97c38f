import { once } from "node:events";
import { copyFileSync, mkdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { basename, join } from "node:path";
import { json } from "node:stream/consumers";
import { beforeAll, describe, expect, test } from "vitest";
import { freePort, suiteScope } from "../support/index.ts";
import { pageSteps } from "../support/page-steps.ts";
import { startPostgres } from "../support/postgres.ts";
import { pack, startOutside } from "./folder.ts";
import { openTerminals } from "./terminals.ts";

const scope = suiteScope();
const [install, ...steps] = pageSteps("docs/start/draft-replies.md");
const modelRequests = [];
let postgres;
let terminals;

/** Answers every chat completion with the same words, and keeps the requests. */
async function startScriptedModel() {
  async function answer(request, response) {
    modelRequests.push({ url: request.url, authorization: request.headers.authorization, ...(await json(request)) });
    response.end(JSON.stringify({ choices: [{ message: { content: "We're tracing order 104." } }] }));
  }
  const server = createServer((request, response) => void answer(request, response)).listen(0, "127.0.0.1");
  scope.defer(() => server.close().closeAllConnections());
  await once(server, "listening");
  return `http://127.0.0.1:${server.address().port}/v1`;
}

beforeAll(async () => {
  postgres = await startPostgres(scope);
  const [home, tarball] = [scope.directory(), await pack(scope, ".")];
  copyFileSync(tarball, join(home, basename(tarball)));
  // The page tells its reader to put in these three: a database, a model and, if need be, a port.
  const own = { DATABASE_URL: postgres.url, MODEL_URL: await startScriptedModel() };
  terminals = openTerminals(scope, { home, own, port: await freePort() });
  for (const line of install.lines) await terminals.type(line);
});

test("the tutorial works as written, and prints what it shows", async () => {
  for (const { prose, file, language, text, lines } of steps) {
    if (prose.includes("Stop the agent")) await terminals.interrupt("agent");
    if (prose.includes("and the router with Ctrl-C")) await terminals.interrupt("router");
    if (file) writeFileSync(join(terminals.cwd, file), text);
    else if (language === "sh") for (const line of lines) await terminals.type(line);
    else await expect.poll(() => terminals.notPrinted(lines), { timeout: 30_000 }).toEqual([]);
  }

  expect(await postgres.query("SELECT id, draft FROM tickets ORDER BY id")).toEqual([
    { id: 1, draft: "We're tracing order 104." },
    { id: 2, draft: "Thank you for writing. We are looking into it." },
  ]);
  expect(modelRequests).toEqual([
    {
      url: "/v1/chat/completions",
      authorization: "Bearer your-key",
      model: "your-model",
      messages: [
        { role: "system", content: expect.stringContaining("Draft a short, polite reply") },
        { role: "user", content: expect.stringContaining("Where is order 104?") },
      ],
    },
  ]);
  await terminals.interrupt("agent");
  await terminals.interrupt("router");
});

test("the guide's role, query and commands work, and its trigger is applied", async () => {
  const database = await postgres.createDatabase();
  await database.query("CREATE TABLE tickets (id int, subject text, priority text, answered_at date, created_at date)");
  const home = join(terminals.cwd, "guide");
  mkdirSync(join(home, "queries"), { recursive: true });
  const own = { OWNER_URL: database.url, DATABASE_URL: database.url.replace(/\/\/.*@/, "//router:secret@") };
  const port = await freePort();
  const reader = openTerminals(scope, { home, own, port });
  for (const { file, language, text, lines } of pageSteps("docs/guides/watch-a-sql-query.md")) {
    if (file) writeFileSync(join(home, file), text);
    else if (language === "sql") await database.query(text);
    else for (const line of lines) await reader.type(line);
  }

  expect(await database.query("SELECT tgname FROM pg_trigger")).toEqual([{ tgname: "drasi_agent_router_notify" }]);
  await database.query("INSERT INTO tickets VALUES (1, 'Help', 'high', NULL, '2020-01-01')");
  const queries = async () => (await (await fetch(`http://127.0.0.1:${port}/admin/queries`)).json()).queries;
  await expect.poll(queries, { timeout: 30_000 }).toMatchObject([{ sql: { state: "ok", rows: 1 } }]);
  await reader.interrupt("router");

  await database.query("DROP FUNCTION drasi_agent_router_notify() CASCADE");
  expect(await database.query("SELECT tgname FROM pg_trigger")).toEqual([]);
});

describe("a first mistake gives one message, with its cause and its fix", () => {
  const query = (sql, key = "key: [id]") => `title: T\ndescription: D\n${key}\nsql: ${sql}\n`;
  const good = query("SELECT 1 AS id");
  const rightUrl = () => postgres.url;

  /** Gives a function that starts a command on two such queries if the fault is the URL's, and otherwise on one. */
  function setUp(file, url) {
    const queries = join(scope.directory(), "queries");
    mkdirSync(queries);
    for (const name of file === good ? ["one", "two"] : ["one"]) writeFileSync(join(queries, name), file);
    const store = ["--embedded", join(queries, "../drasi.db"), "--port", "0"];
    const start = (...words) =>
      startOutside(scope, "npx", {
        args: ["drasi-agent-router", ...words, "--queries", queries],
        cwd: terminals.cwd,
        env: { DATABASE_URL: url },
      });
    return { serve: () => start("serve", ...store), doctor: () => start("doctor") };
  }

  async function expectFromDoctor(doctor, said) {
    expect((await doctor.exited).code).toBe(1);
    for (const words of said) expect(doctor.output.split(words)).toHaveLength(2);
    expect(doctor.output).not.toContain(postgres.password);
  }

  test.each([
    [
      "a bad URL",
      good,
      () => postgres.url.replace("://", ":/"),
      ["neither a PostgreSQL URL nor a path", "Give postgres://USER:PASSWORD@HOST:5432/DATABASE"],
    ],
    ["sql with no key", query("SELECT 1 AS id", ""), rightUrl, ["needs key", 'add a line such as "key: [id]"']],
  ])("%s stops the start", async (_, file, url, said) => {
    const { serve, doctor } = setUp(file, url());
    const router = serve();
    expect((await router.exited).code).toBe(2);
    expect(router.lines()).toHaveLength(1);
    for (const words of said) expect(router.stderr).toContain(words);
    expect(router.output).not.toContain(postgres.password);
    await expectFromDoctor(doctor(), said);
  });

  test.each([
    [
      "a wrong password",
      good,
      () => postgres.url.replace("@", "x@"),
      ["PostgreSQL refused the password", "Check the user and password in the URL"],
    ],
    [
      "a missing table",
      query("SELECT id FROM tikets"),
      rightUrl,
      ["a table that does not exist: tikets", "Check the table's name"],
    ],
    [
      "a syntax error",
      query("SELECT id FROM tickets WHERE AND id > 0"),
      rightUrl,
      ["a syntax error, at line 1, column 30", "Correct sql in the query's file"],
    ],
  ])("%s is logged once, however often it is tried", async (_, file, url, said) => {
    const { serve, doctor } = setUp(file, url());
    const router = serve();
    const address = JSON.parse(await router.waitForLine("is ready")).url;
    const failedThrice = /^drasi_sql_reads_total\{.*"failed"\} ([3-9]|\d\d+)$/m;
    await router.waitFor("three reads", async () =>
      failedThrice.test(await (await fetch(`${address}/metrics`)).text()),
    );
    await router.kill("SIGINT");
    const complaints = router.lines().filter((line) => JSON.parse(line).level !== "info");
    expect(complaints).toHaveLength(1);
    for (const words of said) expect(complaints[0]).toContain(words);
    expect(router.output).not.toContain(postgres.password);
    await expectFromDoctor(doctor(), said);
  });
});
