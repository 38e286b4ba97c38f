import { join } from "node:path";
import { createAgent } from "@drasi-agent-router/consumer";
import { silentLogger } from "@drasi-agent-router/runtime";
import { embedded } from "@drasi-agent-router/runtime/backends";
import { afterEach, beforeAll, expect } from "vitest";
import { sqlFolder } from "../postgres/served.ts";
import { launchBrowser, openPage } from "../support/browser.ts";
import { eventually, freePort, spawnCommand, suiteScope, testScope } from "../support/index.ts";
import { startPostgres } from "../support/postgres.ts";

/** Call at the top of a file. Gives a way to open a tab, and fails any test in which the browser logs an error. */
export function sharedBrowser() {
  const suite = suiteScope();
  const tabs = [];
  let browser;
  beforeAll(async () => void (browser = await launchBrowser(suite)));
  afterEach(() => expect(tabs.splice(0).flatMap(({ errors }) => errors)).toEqual([]));
  return async (url, options?) => {
    const tab = await openPage(testScope(), browser, url, options);
    tabs.push(tab);
    return tab;
  };
}

/** `serve --embedded --console` as a process, on a PostgreSQL of its own. Agents run in this process. */
export async function deploy(scope, { schema, queries, env = {} }) {
  const database = await startPostgres(scope);
  await database.query(schema);
  const [store, port] = [join(scope.directory(), "drasi.db"), await freePort()];
  const routerUrl = `http://127.0.0.1:${port}`;
  const args = ["serve", "--embedded", store, "--console", "--queries", sqlFolder(scope, queries).path];
  const self = {
    database,
    store,
    port,
    url: `${routerUrl}/console/`,
    router: undefined,

    async startRouter(moreArgs = []) {
      self.router = spawnCommand(scope, {
        args: [...args, "--database", database.url, "--port", `${port}`, ...moreArgs],
        env,
      });
      await self.router.waitForLine("The console is open.");
    },

    /** The agent's `wakes` has each wake that its handler has finished. */
    async startAgent(name, { onWake = (_wake): unknown => undefined, ...options }) {
      const wakes = [];
      const agent = createAgent({
        routerId: "local/router",
        subscriber: { namespace: "local", app_id: "shop", agent_name: name },
        backend: embedded({ path: store, routerUrl }),
        log: silentLogger,
        onWake: async (wake) => void (await onWake(wake), wakes.push(wake)),
        ...options,
      });
      scope.defer(() => agent.stop({ graceMs: 0 }));
      await agent.start();
      await eventually(async () => (await agent.listSubscriptions()).every(({ status }) => status === "active"));
      return Object.assign(agent, { wakes });
    },
  };
  await self.startRouter();
  return self;
}

/** Waits until the element's text, with its spaces evened out, holds the text or matches the pattern. */
export async function shows(locator, expected) {
  const textOf = async () => (await locator.allInnerTexts()).join(" ").replace(/\s+/g, " ");
  await expect.poll(textOf, { timeout: 30_000, interval: 100 }).toMatch(expected);
}

export const button = (within, name) => within.getByRole("button", { name, exact: true });
export const link = (within, name) => within.getByRole("link", { name, exact: true });
export const item = (within, hasText) => within.getByRole("listitem").filter({ hasText });

export const until = (condition) => expect.poll(condition, { timeout: 30_000 });
