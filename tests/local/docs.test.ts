import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { expect, test } from "vitest";
import { repositoryRoot } from "../support/index.ts";

const read = (path) => readFileSync(path, "utf8");
const withoutBlocks = (markdown) => markdown.replace(/^ *(`{3,})[^]*?^ *\1/gm, "");
const cellsOf = (row) => row.split(/(?<!\\)\|/).map((cell) => cell.trim());

function linksIn(markdown) {
  const found = markdown.matchAll(/`[^`\n]*`|\[((?:[^[\]]|\[[^[\]]*\])*)\]\(([^)\s]+)\)/g);
  return Array.from(found, ([, text, target]) => ({ text: text?.replace(/\s+/g, " "), target })).filter(
    ({ target }) => target !== undefined && !/^[a-z]+:/.test(target),
  );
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

/** A link to a test file is a citation, unless its text is only the file's name. */
const isCitation = ({ text, target }) =>
  /\.(test|suite)\.ts$/.test(target) && !target.endsWith(text.replaceAll("`", ""));

function linkFault(link, page, markdown) {
  const [path, anchor] = link.target.split("#").map(decodeURIComponent);
  const file = resolve(dirname(page), path);
  if (!existsSync(file)) return `no file: ${link.target}`;
  if (anchor && (path === "" || path.endsWith(".md")) && !anchorsIn(path ? read(file) : markdown).includes(anchor)) {
    return `no heading: ${link.target}`;
  }
  if (isCitation(link) && !titlesIn(read(file)).some((title) => title.startsWith(link.text))) {
    return `no test: ${link.text}`;
  }
  return [];
}

function unprovedRows(markdown) {
  return (markdown.match(/(?:^\|.*\n?)+/gm) ?? []).flatMap((table) => {
    const [head, , ...rows] = table.trim().split("\n").map(cellsOf);
    const column = head.indexOf("Proved by");
    if (column < 0) return [];
    return rows.filter((row) => !linksIn(row[column] ?? "").some(isCitation)).map((row) => `no citation: ${row[1]}`);
  });
}

function faultsIn(page, markdown) {
  const prose = withoutBlocks(markdown);
  return [...linksIn(prose).flatMap((link) => linkFault(link, page, markdown)), ...unprovedRows(prose)];
}

const pages = [".", "docs", "packages/contracts"].flatMap((folder) =>
  readdirSync(join(repositoryRoot, folder), { recursive: folder === "docs" })
    .filter((name) => name.endsWith(".md"))
    .map((name) => join(folder, name)),
);

test.each(pages)("links resolve, and each row that claims a proof cites a test that exists: %s", (name) => {
  const page = join(repositoryRoot, name);
  expect(faultsIn(page, read(page))).toEqual([]);
});

test("each kind of fault in a page is found", () => {
  const here = "../tests/local/docs.test.ts";
  const page = [
    "# A `page`",
    "[a](#a-page) [b](router.md#routes) [c](https://example.com) `[d](code.md)`",
    "[e](gone.md) [f](#gone) [g](router.md#gone)",
    "",
    "| If | Proved by |",
    "|---|---|",
    `| a \\| b | [each kind of fault](${here}), [links resolve](${here}) |`,
    `| renamed | [kind of fault](${here}) |`,
    `| whole file | [docs.test.ts](${here}) |`,
    "| bare | Trust us |",
  ];
  expect(faultsIn(join(repositoryRoot, "docs/page.md"), page.join("\n"))).toEqual([
    "no file: gone.md",
    "no heading: #gone",
    "no heading: router.md#gone",
    "no test: kind of fault",
    "no citation: whole file",
    "no citation: bare",
  ]);
});
