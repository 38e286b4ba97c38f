import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { routeServer } from "@drasi-agent-router/runtime";
import { expect, onTestFinished, test } from "vitest";
import { routesAt } from "./routes.ts";
import { SiteGuard } from "./site-guard.ts";
import { StaticFiles } from "./static-files.ts";

test("the page is served under its prefix once it is built, with a strict policy, and nothing beside it is", async () => {
  const root = mkdtempSync(join(tmpdir(), "console-"));
  const [files, site] = [new StaticFiles(join(root, "page")), new SiteGuard({ origins: [], hasToken: false })];
  const server = routeServer(routesAt("/ops/console", { files, site }), { host: "127.0.0.1", port: 0 });
  onTestFinished(() => server.stop().then(() => rmSync(root, { recursive: true })));
  await server.start();
  const get = (path) => fetch(`${server.url}/ops/console${path}`);
  expect(await (await get("/")).text()).toContain("npm run build");

  mkdirSync(join(root, "page/assets"), { recursive: true });
  const texts = { "page/index.html": "<p>é</p>", "page/assets/a.js": "1", "private.js": "2" };
  for (const [name, text] of Object.entries(texts)) writeFileSync(join(root, name), text);
  const page = await get("");
  expect([page.url, await page.text()]).toEqual([`${server.url}/ops/console/`, "<p>é</p>"]);
  expect(Object.fromEntries(page.headers)).toMatchObject({
    "content-encoding": "gzip",
    "cache-control": "no-cache",
    "x-content-type-options": "nosniff",
    "content-security-policy":
      "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
  });
  expect((await get("/assets/a.js")).headers.get("content-type")).toBe("text/javascript; charset=utf-8");
  for (const path of ["/..%2fprivate.js", "/assets", "/assets/b.js"]) expect((await get(path)).status).toBe(404);
});
