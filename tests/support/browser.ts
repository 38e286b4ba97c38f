import axe from "axe-core";
import { type Browser, type BrowserContextOptions, chromium, type Locator, type Page } from "playwright-core";
import { chromiumProgram } from "./programs.ts";
import type { Scope } from "./scope.ts";

export const phone: BrowserContextOptions = { viewport: { width: 375, height: 700 }, isMobile: true, hasTouch: true };

export interface Tab {
  readonly page: Page;
  /** Every error or warning that the browser has logged, and every request that left the page's origin. */
  readonly errors: string[];
  readonly panel: (title: string) => Locator;
  /** What axe finds serious or critical, and anything that makes the page wider than the window. */
  readonly faults: () => Promise<string[]>;
}

export async function launchBrowser(scope: Scope): Promise<Browser> {
  const browser = await chromium.launch({ executablePath: await chromiumProgram() });
  scope.defer(() => browser.close());
  return browser;
}

/** Opens the URL with cookies and storage of its own. */
export async function openPage(
  scope: Scope,
  browser: Browser,
  url: string,
  options: BrowserContextOptions = {},
): Promise<Tab> {
  const context = await browser.newContext({ viewport: { width: 1280, height: 800 }, ...options });
  scope.defer(() => context.close());
  context.setDefaultTimeout(30_000);
  const page = await context.newPage();
  const errors: string[] = [];
  page.on("pageerror", (error) => errors.push(String(error.stack)));
  page.on("console", (message) => {
    if (/error|warning/.test(message.type())) errors.push(`${message.text()} ${message.location().url}`);
  });
  page.on("request", (request) => {
    if (new URL(request.url()).origin !== new URL(url).origin) errors.push(`A request for ${request.url()}`);
  });
  await page.goto(url);
  return {
    page,
    errors,
    panel: (name) => page.getByRole("region", { name, exact: true }),
    faults: () => faultsOf(page),
  };
}

async function faultsOf(page: Page): Promise<string[]> {
  if (!(await page.evaluate("'axe' in window"))) await page.evaluate(axe.source);
  // With preload, axe would fetch the style sheets itself.
  const { violations } = await page.evaluate<axe.AxeResults>(
    'axe.run({ resultTypes: ["violations"], preload: false })',
  );
  const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
  const overflow =
    (await page.evaluate<number>("document.documentElement.scrollWidth")) - (page.viewportSize()?.width ?? 0);
  return [
    ...serious.flatMap(({ id, nodes }) => nodes.map(({ html, failureSummary }) => `${id}: ${html} ${failureSummary}`)),
    ...(overflow > 0 ? [`The page is ${overflow} px too wide.`] : []),
  ];
}
