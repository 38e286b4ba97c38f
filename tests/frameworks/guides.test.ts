import { expect, test } from "vitest";
import { runPage } from "../support/doc-code.ts";
import { frameworkGuideRuns } from "../support/guide-runs.ts";
import { testScope } from "../support/index.ts";

test.each(Object.entries(frameworkGuideRuns))("the code in %s runs", async (page, { prints, ...setting }) => {
  expect(await runPage(testScope(), page, setting)).toContain(prints);
});
