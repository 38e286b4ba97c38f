// The tests share one shop, and each leaves alone the rows and agents that the others look at.
import { GiveUp } from "@drasi-agent-router/consumer";
import Database from "libsql";
import { beforeAll, expect, test } from "vitest";
import { phone } from "../support/browser.ts";
import { eventually, suiteScope } from "../support/index.ts";
import { button, deploy, item, link, sharedBrowser, shows, until } from "./deployment.ts";

const scope = suiteScope();
const open = sharedBrowser();
const longId = "9007199254740993";
const resumes = [];
let shop, support, refunds, restock;
let isMailDown = true;

const sql = (text) => shop.database.query(text);
const idsOf = ({ wakes }) => wakes.flatMap(({ changes }) => changes.map(({ after }) => String(after?.id)));

beforeAll(async () => {
  shop = await deploy(scope, {
    schema: `CREATE TABLE tickets (id bigint PRIMARY KEY, plan text, status text DEFAULT 'new', paid numeric);
      CREATE TABLE orders (id int PRIMARY KEY, total numeric);
      CREATE TABLE stock (id int PRIMARY KEY, quantity int);
      CREATE TABLE vans (id int PRIMARY KEY);
      CREATE TABLE pallets AS SELECT generate_series(1, 120) AS id`,
    queries: {
      tickets: { sql: "SELECT * FROM tickets", history: "1d" },
      orders: "SELECT * FROM orders",
      stock: { sql: "SELECT * FROM stock", history: "1d" },
      vans: { sql: "SELECT * FROM vans", history: "1d" },
      pallets: "SELECT * FROM pallets",
    },
  });
  [support, refunds, restock] = await Promise.all([
    shop.startAgent("Support", {
      pacing: { batchSize: 1 },
      subscriptions: {
        tickets: { key: ["id"], operations: ["i"], where: "after.plan != 'free'", instructions: "Reply." },
      },
      onWake({ changes: [{ after }] }) {
        if (isMailDown && after.plan === "mail") throw new GiveUp("The mail server refused it.");
      },
    }),
    shop.startAgent("Refunds", {
      subscriptions: { orders: { key: ["id"], operations: ["i"] } },
      async onWake({ changes, askApproval }) {
        for (const change of changes)
          await askApproval({ change, action: { refund: change.after.total }, timeoutMs: 3_600_000 });
      },
      onResume: ({ outcome, by, changes }) => void resumes.push([changes[0].after.id, outcome, by]),
    }),
    shop.startAgent("Restock", {
      pacing: { batchSize: 1, wakesMax: 3 },
      subscriptions: { stock: { key: ["id"] } },
      onWake: ({ report }) => report({ tokens: 1_000, cost: 0.25 }),
    }),
  ]);
  await sql(`INSERT INTO tickets (id, plan, paid) VALUES (1, 'free', 0), (2, 'mail', 0), (3, 'mail', 0), (4, 'mail', 0),
      (${longId}, 'pro', 0.12345678901234567890);
    INSERT INTO orders VALUES (1, 250.000000000000000001), (2, 900);
    INSERT INTO stock SELECT n, n FROM generate_series(1, 10) AS n`);
  await eventually(
    async () => (await support.status()).deadLetters.count === 3 && (await refunds.approvals()).length === 2,
  );
  await eventually(async () => (await restock.status()).counts.handled === 3);
});

test("Overview puts trouble first, charts what was spent, and leads to the cause and back", async () => {
  const { page, panel, faults } = await open(shop.url);
  const troubles = panel("Is anything wrong?");
  await shows(item(troubles, "Support"), "3 dead letters");
  await shows(item(troubles, "Refunds"), "2 approvals");
  await shows(panel("Changes"), /\b17\b/);
  await shows(panel("Cost"), "0.75 3,000 tokens");
  expect(await page.locator(".flow path").count()).toBe(3);
  expect(await faults()).toEqual([]);

  await item(troubles, /Restock.*budget/)
    .getByRole("link", { name: "Open the agent" })
    .click();
  await shows(panel("Subscriptions"), "Over budget");
  await shows(page.getByRole("main"), /Changes waiting 7 .*Wakes left 0 of 3 in any 1 h/);
  await shows(panel("Wakes"), /finished stock \S+ 1 1 \d+ ms 1,000 0\.25/);
  await page.goBack();
  await page.getByRole("searchbox").pressSequentially("refu");
  await shows(page.getByRole("list", { name: "Agents" }), /^Refunds [^A-Z]*$/);
  await page.reload();
  await shows(page.getByRole("list", { name: "Queries" }), "No query has that name.");
});

test("Query shows its rows with every digit, follows the table without a reload, and sends a test change", async () => {
  const { page, panel, faults } = await open(`${shop.url}#/query?query=tickets`);
  await shows(panel("In the result now"), `${longId} pro new 0.12345678901234567890`);
  await shows(panel("Who listens"), "Support On insert");
  await sql(`UPDATE tickets SET status = 'assigned' WHERE id = ${longId}`);
  await shows(panel("Changed lately").getByRole("row").nth(1), `update ${longId} status new → assigned`);
  expect(await faults()).toEqual([]);

  await button(page, "Send a test change").click();
  await page.getByLabel("Row after").fill('{"id": 9007199254740995, "plan": "pro"}');
  expect(await faults()).toEqual([]);
  await button(page, "Send").click();
  await until(() => idsOf(support)).toContain("9007199254740995");
  await shows(page.getByRole("heading", { level: 1 }), "id = 9007199254740995");
  await shows(panel("What became of it"), "The handler finished");
});

test("Query pages a long result, and says what to do about no history and no listener", async () => {
  const { panel } = await open(`${shop.url}#/query?query=pallets`);
  await shows(panel("Changed lately"), "add history: 7d");
  await shows(panel("Who listens"), "Subscribe an agent");
  const [rows, seen] = [panel("In the result now"), new Set()];
  for (const total of [50, 100, 120]) {
    await until(
      async () => (await rows.getByRole("link").allInnerTexts()).reduce((all, id) => all.add(id), seen).size,
    ).toBe(total);
    if (total < 120) await button(rows, "Next").click();
  }
  expect(await button(rows, "Next").isDisabled()).toBe(true);
});

test("Row says, by keyboard alone, why a row woke nobody", async () => {
  await sql("UPDATE tickets SET status = 'closed' WHERE id = 1");
  const { page, panel, faults } = await open(shop.url);
  await panel("Is anything wrong?").waitFor();
  const press = async (...keys) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  await press("Tab", "Tab", "Tab", "Tab", "Enter");
  await page.getByRole("option", { name: "tickets" }).waitFor({ state: "attached" });
  await press("Tab", "t");
  await page.getByLabel("id", { exact: true }).waitFor();
  await press("Tab", "1", "Enter");

  const moments = panel("Timeline").locator("ol.items > li");
  await shows(moments.nth(0), /update .*Source .*status new → closed .*Router Not to Support/);
  await shows(moments.nth(1), /insert .*Source id 1 plan free .*Router Sent it to Support\. Support .*where was false/);
  await shows(panel("What became of it"), /Its where is now after\.plan/);
  await shows(panel("The row now"), "status closed");
  expect(await faults()).toEqual([]);

  await page.getByLabel("id", { exact: true }).fill("404");
  await press("Enter");
  await shows(panel("Timeline"), "No change of this row is on record.");
  await page.goBack();
  await shows(panel("The row now"), "plan free");
});

test("Needs you takes approvals on a phone", async () => {
  const { page, panel, faults } = await open(`${shop.url}#/needs-you`, phone);
  const dialog = page.getByRole("dialog");
  await shows(panel("Approvals"), '{"refund":250.000000000000000001}');
  expect(await faults()).toEqual([]);
  await button(item(panel("Approvals"), "250.0"), "Approve").tap();
  await dialog.getByLabel("Your name").fill("on-call");
  expect(await faults()).toEqual([]);
  await button(dialog, "Approve").tap();
  await button(item(panel("Approvals"), ":900"), "Reject").tap();
  await button(dialog, "Reject").tap();
  await shows(panel("Approvals"), "No approval is open.");
  await until(() => resumes).toEqual([
    [1, "approved", "on-call"],
    [2, "rejected", "on-call"],
  ]);
});

test("a dead letter is redriven from its row, and the rest from Needs you after a dry run's count", async () => {
  isMailDown = false;
  const { page, panel, faults } = await open(`${shop.url}#/row?query=tickets&key.id=2`);
  await panel("What became of it").getByRole("button", { name: "Redrive" }).click();
  await until(() => idsOf(support)).toContain("2");
  await shows(panel("What became of it"), "The handler finished");

  const [letters, dialog] = [panel("Dead letters"), page.getByRole("dialog")];
  await page.getByRole("navigation").getByRole("link", { name: "Needs you" }).click();
  await shows(letters, "2 The handler gave up");
  await button(letters, "Read").click();
  await dialog.locator("summary").first().click();
  await shows(dialog, /The mail server refused it\. id [34] plan mail/);
  await page.keyboard.press("Escape");
  await button(letters, "Redrive").click();
  await shows(dialog, "2 dead letters would be redriven.");
  expect(await faults()).toEqual([]);
  expect((await support.status()).deadLetters.count).toBe(2);
  await button(dialog, "Redrive 2").click();
  await until(() => idsOf(support)).toEqual(expect.arrayContaining(["3", "4"]));
  await shows(letters, "No dead letters.");
});

test("Needs you discards more dead letters than a page holds, and only those that were counted", async () => {
  const clerk = await shop.startAgent("Clerk", {
    subscriptions: {
      pallets: { schema: { "~standard": { version: 1, vendor: "test", validate: () => ({ issues: [] }) } } },
    },
  });
  const letterCount = async () => (await clerk.status()).deadLetters.count;
  await sql("INSERT INTO pallets SELECT generate_series(1001, 2100)");
  await until(letterCount).toBe(1_100);
  const { page, panel } = await open(`${shop.url}#/needs-you`);
  await shows(item(panel("Dead letters"), "Clerk"), /^1,[01]00/);
  await button(item(panel("Dead letters"), "Clerk"), "Discard").click();
  await shows(page.getByRole("dialog"), "1,100 dead letters would be discarded.");
  await sql("INSERT INTO pallets VALUES (3000)");
  await until(letterCount).toBe(1_101);
  await button(page, "Discard 1,100").click();
  await page.getByText("1,100 dead letters discarded.").waitFor();
  expect(await letterCount()).toBe(1);
});

test("Agent pauses, resumes, resubscribes and replays", async () => {
  const driver = await shop.startAgent("Driver", {});
  await driver.subscribe("vans", { key: ["id"], instructions: "Park it." });
  const { page, panel, faults } = await open(`${shop.url}#/agent?agent=local/shop/Driver`);
  await shows(panel("Subscriptions"), /vans Ready .*made by subscribe\(\) Instructions Park it\./);

  await button(page, "Pause").click();
  await until(async () => (await driver.status()).paused).toBe(true);
  await sql("INSERT INTO vans VALUES (1), (2), (3)");
  await shows(page.getByRole("main"), "Changes waiting 3");
  expect(driver.wakes).toEqual([]);
  await button(page, "Resume").click();
  await until(() => idsOf(driver).length).toBe(3);

  const subscriber = { namespace: "local", app_id: "shop", agent_name: "Driver" };
  const removal = {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ subscriber }),
  };
  expect(await (await fetch(new URL("/admin/subscribers/remove-rules", shop.url), removal)).json()).toEqual({
    removed_count: 1,
  });
  await button(page, "Resubscribe").click();
  await page.getByText("1 subscription confirmed").waitFor();
  await sql("INSERT INTO vans VALUES (4)");
  await until(() => idsOf(driver)).toContain("4");

  await button(page, "Replay").click();
  await page.getByLabel("Only where").fill("after.id >= 3");
  expect(await button(page, "Start the replay").isDisabled()).toBe(true);
  await button(page, "Count the changes").click();
  await shows(page.getByRole("dialog"), "2 changes would be replayed.");
  await button(page, "Start the replay").click();
  await shows(panel("Replays"), /done .*2 handled/);
  const replayed = driver.wakes.flatMap(({ changes }) => changes).filter(({ isReplay }) => isReplay);
  expect(replayed.map(({ after }) => after.id).sort((a, b) => a - b)).toEqual([3, 4]);
  expect(await faults()).toEqual([]);
});

test("Needs you shows a gap, and its button fills it", async () => {
  const options = { subscriptions: { vans: { key: ["id"] } }, gaps: { delayMs: 1_000 } };
  const first = await shop.startAgent("Yard", options);
  await sql("INSERT INTO vans VALUES (10)");
  await until(() => idsOf(first)).toEqual(["10"]);
  await first.stop();
  // The broker loses a delivery while the agent is away.
  await sql("INSERT INTO vans VALUES (11)");
  const file = new Database(shop.store);
  file.exec("PRAGMA busy_timeout = 5000");
  const lose = file.prepare(`DELETE FROM messages WHERE topic = ? AND body LIKE '%"id":11%'`);
  await eventually(() => lose.run([first.inbox]).changes === 1);
  file.close();
  const yard = await shop.startAgent("Yard", options);
  await sql("INSERT INTO vans VALUES (12)");

  const { page, panel } = await open(`${shop.url}#/needs-you`);
  await shows(panel("Gaps"), "Yard missed 1 change of vans");
  await item(panel("Gaps"), "Yard").getByRole("button").click();
  await page.getByRole("dialog").locator("[type=submit]").click();
  await until(() => idsOf(yard)).toEqual(["12", "11"]);
});

test("What if sets other settings beside today's, in a URL of their own, and copies them as code", async () => {
  const { page, panel, faults, errors } = await open(`${shop.url}#/what-if`, {
    permissions: ["clipboard-read", "clipboard-write"],
  });
  await page.getByLabel("Agent").selectOption("local/shop/Restock");
  await shows(panel("Forecast"), /10 changes.*Today's settings give 10 wakes\./);
  await page.getByLabel("where").fill("after.quantity <= 4");
  await page.getByLabel("batchSize").fill("2");
  await button(page, "Run the forecast").click();
  await shows(panel("Forecast"), "This would have been 2 wakes, not 10.");
  await shows(panel("Forecast"), /Cost 2\.50 0\.50 −2\.00 .*Filtered 0 6 \+6/);
  expect(await faults()).toEqual([]);
  await button(page, "Copy").click();
  await page.getByText("Copied.").waitFor();
  expect(await page.evaluate("navigator.clipboard.readText()")).toMatch(
    /batchSize: 2,.*stock: {.*where: "after.quantity <= 4",/s,
  );

  await page.getByLabel("where").fill("after.quantity <=");
  await button(page, "Run the forecast").click();
  await shows(page.getByRole("alert"), "where");
  expect(errors.splice(0)).toEqual([expect.stringContaining("422")]);
  await page.goBack();
  await shows(panel("Forecast"), "2 wakes, not 10.");
  expect(await page.getByLabel("where").inputValue()).toBe("after.quantity <= 4");

  await page.getByLabel("where").fill("after.quantitty <= 4");
  await button(page, "Run the forecast").click();
  await shows(page.getByRole("main"), /10 changes would be dead letters.*would have been 0 wakes/);

  await page.getByLabel("Agent").selectOption("local/shop/Refunds");
  await shows(page.getByRole("main"), "This query keeps no history.");
});

test("a query that fails is told on the overview and on its own screen", async () => {
  await sql("ALTER TABLE orders RENAME TO old_orders");
  const { page, panel } = await open(shop.url);
  await link(item(panel("Is anything wrong?"), "orders"), "Open the query →").click();
  await shows(page.getByRole("alert"), "Its SQL has been failing");
});
