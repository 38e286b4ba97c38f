import { expect, test } from "vitest";
import { launchBrowser, openPage } from "../support/browser.ts";
import { firstAgent, readersFolder } from "../support/first-agent.ts";
import { testScope } from "../support/index.ts";

test("by the README alone, one new row wakes the agent, and the console says why another did not", async () => {
  const [scope, readme] = [testScope(), firstAgent()];
  const folder = await readersFolder(scope, []);
  const [router, agent] = await Promise.all([folder.router(), folder.agent()]);
  await router.waitForLine("Rule created");
  folder.execute(readme.insertTicket);
  folder.execute(readme.insertMinorTicket);
  await agent.waitForLine("Checkout is down");

  const { page, errors } = await openPage(scope, await launchBrowser(scope), `${folder.url}/console/`);
  await page.getByRole("link", { name: "Find a row" }).first().click();
  await page.getByLabel("id", { exact: true }).fill("2");
  await page.keyboard.press("Enter");
  await page.getByText("Filtered out by the subscription").first().waitFor();
  expect(await page.getByRole("main").innerText()).toContain("A typo");
  expect(agent.output).not.toContain("A typo");
  expect(errors).toEqual([]);
});
