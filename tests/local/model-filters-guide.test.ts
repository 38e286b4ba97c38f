import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { runPage } from "../support/doc-code.ts";
import { repositoryRoot, testScope } from "../support/index.ts";

test("the guide to a model's filters prints what it shows", async () => {
  const page = "docs/guides/let-a-model-set-filters.md";
  const [, shown] = /```text\n(.*?)```/s.exec(readFileSync(join(repositoryRoot, page), "utf8"));
  expect(await runPage(testScope(), page, {})).toBe(shown);
});
