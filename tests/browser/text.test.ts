import { GiveUp } from "@drasi-agent-router/consumer";
import { beforeAll, expect, test } from "vitest";
import { hrefOf } from "../../apps/console/src/navigation/route.ts";
import { phone } from "../support/browser.ts";
import { eventually, suiteScope } from "../support/index.ts";
import { button, deploy, sharedBrowser, shows } from "./deployment.ts";

const scope = suiteScope();
const open = sharedBrowser();

/** As markup, it would end an attribute and make two elements that the console never makes. */
const markup = (name) => `'><q>${name}</q><script>alert(1)</script>`;
const [name, column, value, key, words] = ["name", "column", "value", "key", "words"].map(markup);
const agent = `local/shop/${name}`;
const query = "notes";
let shop;

beforeAll(async () => {
  shop = await deploy(scope, {
    schema: `CREATE TABLE notes ("${column}" text PRIMARY KEY, body text)`,
    queries: { notes: { title: words, sql: "SELECT * FROM notes", key: [column], history: "1d" } },
  });
  const running = await shop.startAgent(name, {
    pacing: { batchSize: 1 },
    subscriptions: { notes: { key: [column], where: `op != "${words}"`, instructions: words } },
    async onWake({ changes: [change], askApproval }) {
      if (change.after[column] === key) throw new GiveUp(words);
      await askApproval({ change, action: { [column]: value }, note: words, timeoutMs: 3_600_000 });
    },
    onResume() {},
  });
  await shop.database.query("INSERT INTO notes VALUES ($1, $2), ('other', $3)", [
    key,
    value,
    `\u202e${"long".repeat(100)}`,
  ]);
  await eventually(
    async () => (await running.status()).deadLetters.count === 1 && (await running.approvals()).length === 1,
  );
});

const edits = { where: `op != "${value}"` };
const screens = [
  [{ screen: "overview" }, [name]],
  [{ screen: "query", query }, [name, column, value, key, words, "\\u202elong"]],
  [{ screen: "row", query, key: { [column]: key } }, [name, column, value, key]],
  [{ screen: "agent", agent }, [name, column, words]],
  [{ screen: "what-if", agent, query, edits }, [name, column, value]],
  [{ screen: "needs-you" }, [name, column, value, words, "\\u202elong"]],
];

test.each([
  ["a desktop in the dark", { colorScheme: "dark" }],
  ["a phone", phone],
])("markup in a row, a column or an agent's name stays text on every screen of %s", async (_device, options) => {
  const { page, faults } = await open(shop.url, options);
  async function expectText(within, texts) {
    for (const text of texts) await shows(within, text);
    expect(await page.locator("q, body script").count()).toBe(0);
    expect(await faults()).toEqual([]);
  }
  for (const [route, texts] of screens) {
    await page.goto(shop.url + hrefOf(route));
    await expectText(page.getByRole("main"), texts);
  }

  const dialog = page.getByRole("dialog");
  await button(page, "Approve").click();
  await expectText(dialog, [name, column, value, words]);
  await button(dialog, "Cancel").click();
  await button(page, "Read").click();
  await dialog.locator("summary").click();
  await expectText(dialog, [column, value, key, words]);
});
