import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { expect, test } from "vitest";
import { parse } from "yaml";
import manifest from "../../package.json" with { type: "json" };
import { repositoryRoot } from "../support/index.ts";

const read = (path) => readFileSync(resolve(repositoryRoot, path), "utf8");
const exists = (path) => existsSync(resolve(repositoryRoot, path));
const withoutBlocks = (markdown) => markdown.replace(/^ *(`{3,})[^]*?^ *\1/gm, "");
const cellsOf = (row) => row.split(/(?<!\\)\|/).map((cell) => cell.trim());

function linksIn(markdown) {
  const found = markdown.matchAll(/`[^`\n]*`|\[(?:[^[\]]|\[[^[\]]*\])*\]\(([^)\s]+)\)/g);
  return Array.from(found, ([, target]) => target).filter((target) => target !== undefined && !/^[a-z]+:/.test(target));
}

/** As GitHub makes them. */
function anchorsIn(markdown) {
  const names = Array.from(withoutBlocks(markdown).matchAll(/^#+ (.+)/gm), ([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\p{N}_ -]/gu, "")
      .replaceAll(" ", "-"),
  );
  return names.map((name, at) => {
    const earlier = names.slice(0, at).filter((each) => each === name).length;
    return earlier > 0 ? `${name}-${earlier}` : name;
  });
}

/** The first argument of `test(`, `describe(` or the call that follows `each(...)`. Skipped tests have none. */
function titlesIn(source) {
  const calls = source
    .replace(/^\s*\/\/.*/gm, "")
    .matchAll(/(?:\btest(?:\.concurrent)?|\bdescribe|\))\(\s*(["'`])((?:\\.|(?!\1).)*)\1/g);
  return Array.from(calls, ([, , title]) => title.replace(/\\(.)/g, "$1"));
}

function isInstalled(path) {
  const isUnder = (entry) => path === entry || path.startsWith(`${entry}/`);
  return ["README.md", "LICENSE", ...manifest.files].some(isUnder) && !manifest.files.includes(`!${path}`);
}

function linkFault(target, page, markdown) {
  const [path, anchor] = target.split("#").map(decodeURIComponent);
  const file = path ? relative(repositoryRoot, resolve(repositoryRoot, dirname(page), path)) : page;
  if (path && !exists(file)) return `no file: ${target}`;
  if (isInstalled(page) && !isInstalled(file)) return `not in the package: ${target}`;
  if (anchor && file.endsWith(".md") && !anchorsIn(path ? read(file) : markdown).includes(anchor)) {
    return `no heading: ${target}`;
  }
  return [];
}

function faultsIn(page, markdown) {
  const prose = withoutBlocks(markdown);
  const named = prose.match(/(?<=`)(?:apps|deploy|packages|tests)\/[\w./-]*(?=`)/g) ?? [];
  return [
    ...linksIn(prose).flatMap((target) => linkFault(target, page, markdown)),
    ...named.filter((path) => !exists(path)).map((path) => `no file: ${path}`),
  ];
}

/** The first cell of each row, headers aside. */
function rowsIn(markdown) {
  const tables = markdown.match(/(?:^\|.*\n?)+/gm) ?? [];
  return tables.flatMap((table) => table.trim().split("\n").slice(2)).map((row) => cellsOf(row)[1]);
}

const missingTests = (citations) =>
  citations.filter(([file, start]) => !exists(file) || !titlesIn(read(file)).some((title) => title.startsWith(start)));

const pagesIn = (folder) =>
  readdirSync(join(repositoryRoot, folder), { recursive: true })
    .filter((name) => name.endsWith(".md"))
    .map((name) => join(folder, name));

const docs = pagesIn("docs");
const proofs = parse(read("tests/proofs.yaml"));

test.each(["README.md", "packages/contracts/README.md", ...docs])("links and paths lead somewhere: %s", (page) => {
  expect(faultsIn(page, read(page))).toEqual([]);
});

test("each kind of fault in a page is found", () => {
  const page = [
    "# A `page`",
    "[a](#a-page) [b](reference/router.md#settings) [c](https://example.com) `[d](code.md)` `tests/proofs.yaml`",
    "[e](gone.md) [f](#gone) [g](reference/router.md#gone) [h](../tests/proofs.yaml) [i](../deploy/Dockerfile)",
    "`tests/gone.ts`",
  ];
  expect(faultsIn("docs/page.md", page.join("\n"))).toEqual([
    "no file: gone.md",
    "no heading: #gone",
    "no heading: reference/router.md#gone",
    "not in the package: ../tests/proofs.yaml",
    "not in the package: ../deploy/Dockerfile",
    "no file: tests/gone.ts",
  ]);
});

test("the pages that messages and comments name exist", () => {
  const args = ["grep", "-ohE", "docs/[a-z/-]+\\.md", "--", ":!tests/local/docs.test.ts"];
  const named = new Set(execFileSync("git", args, { cwd: repositoryRoot, encoding: "utf8" }).trim().split("\n"));
  expect([...named].filter((page) => !exists(page))).toEqual([]);
});

test.each(Object.entries(proofs))("each cited test exists, and so does the row that it proves: %s", (page, rows) => {
  expect(missingTests(Object.values(rows).flat())).toEqual([]);
  if (page !== "other") expect(rowsIn(read(page))).toEqual(expect.arrayContaining(Object.keys(rows)));
});

test.each(["docs/internals/guarantees.md", "docs/reference/limits.md"])("every row cites a test: %s", (page) => {
  expect(rowsIn(read(page)).filter((row) => !proofs[page][row]?.length)).toEqual([]);
});

test("a citation of a test that was renamed or moved is found", () => {
  const [here, gone] = ["tests/local/docs.test.ts", "tests/local/gone.test.ts"];
  const wrong = [
    [here, "citation of a test"],
    [gone, "a citation of a test"],
  ];
  expect(missingTests([[here, "a citation of a test"], ...wrong])).toEqual(wrong);
});

test("every page is of one of the four kinds, and is in the index", () => {
  const indexed = linksIn(read("docs/README.md")).map((target) => join("docs", target));
  const isPlaced = (page) => /^docs\/(start|guides|reference|internals)\//.test(page) && indexed.includes(page);
  expect(docs.filter((page) => !isPlaced(page))).toEqual(["docs/README.md"]);
});

test("no guide needs the words of the internals", () => {
  const needsThem = (page) => /\b(intent|incarnation|admission|holder)s?\b/i.test(withoutBlocks(read(page)));
  expect(["README.md", ...pagesIn("docs/start"), ...pagesIn("docs/guides")].filter(needsThem)).toEqual([]);
});

test("the manual has at most 25,000 words, as wc counts them", () => {
  const words = ["README.md", ...docs].flatMap((page) => read(page).match(/\S+/g));
  expect(words.length).toBeLessThanOrEqual(25_000);
});

test("the manual names every flag", () => {
  const folder = "apps/cli/src/flags";
  const declared = readdirSync(join(repositoryRoot, folder)).flatMap(
    (name) => read(join(folder, name)).match(/(?<="(-\w, )?)--[a-z-]+/g) ?? [],
  );
  const named = new Set(docs.flatMap((page) => read(page).match(/--[a-z-]+/g) ?? []));
  expect(declared).toContain("--embedded");
  expect(declared.filter((flag) => !named.has(flag))).toEqual([]);
});
