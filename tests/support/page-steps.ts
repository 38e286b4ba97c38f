import { readFileSync } from "node:fs";
import { join } from "node:path";
import { repositoryRoot } from "./child.ts";

/**
 * A page's code blocks in order, each with the paragraph before it. A block that follows "Save this as `name`:" has
 * that name as its `file`.
 */
export function pageSteps(page) {
  const markdown = readFileSync(join(repositoryRoot, page), "utf8").replace(/^<!--.*-->\n/gm, "");
  return Array.from(markdown.matchAll(/([^]*?)^```(\w+)\n([^]*?)^```$/gm), ([, prose, language, text]) => ({
    prose: prose.replace(/\s+/g, " ").trim(),
    file: prose.match(/Save this as `(.+)`:\s*$/)?.[1],
    language,
    text,
    lines: text.trimEnd().split("\n"),
  }));
}
