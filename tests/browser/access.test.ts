import { createServer, request } from "node:http";
import { gzipSync } from "node:zlib";
import { beforeAll, expect, test } from "vitest";
import { eventually, freePort, suiteScope, testScope } from "../support/index.ts";
import { button, deploy, sharedBrowser, shows } from "./deployment.ts";

const scope = suiteScope();
const open = sharedBrowser();
const env = { ADMIN_TOKEN: "admin+token/7f3a==", VIEW_TOKEN: "view-token-91c2" };
const secret = "card-4111";
let shop;

const linkWith = (token, url = shop.url) => `${url}#token=${token}`;

beforeAll(async () => {
  shop = await deploy(scope, {
    schema: "CREATE TABLE orders (id int PRIMARY KEY, card text)",
    queries: { orders: { sql: "SELECT * FROM orders", history: "1d" } },
    env,
  });
});

test("a new deployment says what to do next, and its first load is under 150 kB gzipped", async () => {
  const { page, panel } = await open(linkWith(env.ADMIN_TOKEN));
  await shows(panel("Is anything wrong?"), "Nothing is wrong.");
  await shows(page.getByRole("list", { name: "Agents" }), "Start one with createAgent");

  const loaded = await page.evaluate("performance.getEntriesByType('resource').map(({ name }) => name)");
  const files = [shop.url, ...loaded.filter((url) => !url.includes("/api/"))];
  const sizes = await Promise.all(files.map(async (url) => gzipSync(await (await fetch(url)).arrayBuffer()).length));
  expect(files.filter((url) => /\.(js|css)$/.test(url))).toHaveLength(2);
  expect(sizes.reduce((sum, size) => sum + size)).toBeLessThan(150_000);
});

test("a link's token is left nowhere that a script can read, and signing out ends the session", async () => {
  const { page, panel, errors } = await open(linkWith(env.ADMIN_TOKEN));
  await panel("Is anything wrong?").waitFor();
  expect(page.url()).toBe(`${shop.url}#/`);
  expect(await page.evaluate("[document.cookie, localStorage.length, sessionStorage.length]")).toEqual(["", 0, 0]);
  await page.reload();
  await button(page, "Sign out").click();
  await page.getByLabel("Token").waitFor();
  await page.reload();
  await page.getByLabel("Token").waitFor();
  // A poll may have been on its way as the session ended.
  expect(errors.splice(0).filter((error) => !error.includes("401"))).toEqual([]);
});

test("a link signs in, though a late answer from before it says that nobody is", async () => {
  const { page, panel } = await open(shop.url);
  await page.goto("about:blank");
  const overview = page.waitForResponse("**/api/overview*");
  const late = [];
  await page.route("**/api/session", (route) => {
    if (route.request().method() === "POST") return route.continue();
    late.push(overview.then(() => route.fulfill({ json: { role: null, needs_token: true, is_embedded: true } })));
  });
  await page.goto(linkWith(env.ADMIN_TOKEN));
  await overview;
  expect(await Promise.all(late)).toHaveLength(1);
  await page.getByRole("link", { name: "Needs you" }).click();
  await panel("Approvals").waitFor();
});

test("a wrong token is refused, and a session that has ended asks again and keeps its place", async () => {
  const { page, panel, errors, faults } = await open(`${shop.url}#/needs-you`);
  const signIn = (token) =>
    page
      .getByLabel("Token")
      .fill(token)
      .then(() => page.keyboard.press("Enter"));
  await signIn("a guess");
  await shows(page.getByRole("alert"), "token");
  expect(await faults()).toEqual([]);
  await signIn(env.ADMIN_TOKEN);
  await panel("Approvals").waitFor();
  await page.context().clearCookies();
  await signIn(env.ADMIN_TOKEN);
  await panel("Approvals").waitFor();
  expect(errors.splice(0).filter((error) => !error.includes("401"))).toEqual([]);
});

test("the view-only token sees every screen, with no row and nothing to press", async () => {
  const agent = await shop.startAgent("Refunds", {
    subscriptions: { orders: { key: ["id"], where: `after.card == "${secret}"`, instructions: secret } },
    onWake: ({ changes: [change], askApproval }) => askApproval({ change, action: change.after, timeoutMs: 3_600_000 }),
    onResume() {},
  });
  await shop.database.query("INSERT INTO orders VALUES (1, $1)", [secret]);
  await eventually(async () => (await agent.approvals()).length === 1);

  const { page } = await open(linkWith(env.VIEW_TOKEN));
  await page.getByText("View only").waitFor();
  const main = page.getByRole("main");
  for (const [hash, text] of [
    ["", "1 approval"],
    ["query?query=orders", "Routed 1 change to 1 agent"],
    ["row?query=orders&key.id=1", "The agent waits for approval"],
    ["agent?agent=local/shop/Refunds", "Hidden from the view-only token"],
    ["needs-you", "1 open"],
    ["what-if", "A forecast needs the admin token."],
  ]) {
    await page.goto(`${shop.url}#/${hash}`);
    await shows(main, text);
    expect(await page.content()).not.toContain(secret);
    expect((await main.getByRole("button").allInnerTexts()).filter((label) => label !== "Show its story")).toEqual([]);
  }
});

test("behind a proxy's path prefix it works, says when the connection is lost, and comes back", async () => {
  const [port, prefix] = [await freePort(), "/tools/agents/"];
  const proxy = createServer((from, to) => {
    if (!from.url.startsWith(prefix)) return void to.writeHead(404).end();
    const [path, { method, headers }] = [`/console/${from.url.slice(prefix.length)}`, from];
    const onward = request({ host: "127.0.0.1", port: shop.port, path, method, headers, agent: false }, (answer) =>
      answer.pipe(to.writeHead(answer.statusCode, answer.headers)),
    );
    from.pipe(onward.on("error", () => (to.headersSent ? to : to.writeHead(502)).end("Bad gateway")));
  }).listen(port, "127.0.0.1");
  testScope().defer(() => proxy.close().closeAllConnections());

  const url = `http://127.0.0.1:${port}${prefix}`;
  const { page, panel, errors } = await open(linkWith(env.ADMIN_TOKEN, url));
  await page.getByRole("list", { name: "Queries" }).getByRole("link").click();
  await shows(panel("In the result now"), secret);
  expect(errors).toEqual([]);

  await shop.router.kill();
  await shows(page.getByRole("alert"), /^The connection is lost\. [^.]*\. What you see is from [^.]*\.$/);
  await shows(panel("In the result now"), secret);
  await shop.startRouter();
  // A restart ends every session.
  await page.getByLabel("Token").fill(env.ADMIN_TOKEN);
  await button(page, "Sign in").click();
  await shows(panel("In the result now"), secret);
  expect(await page.getByRole("alert").count()).toBe(0);
  expect(errors.splice(0).filter((error) => !/502|503|401/.test(error))).toEqual([]);
});

test("a server that hangs counts as a lost connection, until it answers again", async () => {
  const { page, panel } = await open(linkWith(env.ADMIN_TOKEN));
  await page.clock.install();
  await page.reload();
  await panel("Is anything wrong?").waitFor();
  shop.router.signal("SIGSTOP");
  await eventually(() => page.clock.fastForward(10_000).then(() => page.getByText("Not connected").isVisible()));
  shop.router.signal("SIGCONT");
  await shows(page.getByRole("banner"), /Live Sign out$/);
});
