import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { repositoryRoot } from "../support/index.ts";

const source = join(repositoryRoot, "packages/consumer/src");
const files = readdirSync(source, { recursive: true }).filter((path) => /(?<!\.test)\.ts$/.test(path));
const textOf = (path) => readFileSync(join(source, path), "utf8");

/** Each imports only itself and those before it. The root has the lowest files, and those that put an agent together. */
const layers = ["lowest", "subscriptions", "journal", "schedule", "run", "admin", "tools", "adapters", ".", "forecast"];
const lowest = ["context.ts", "digest.ts", "limits.ts", "subscription-error.ts", "wake.ts"];
const layerOf = (path) => layers.indexOf(lowest.includes(path) ? "lowest" : dirname(path));

test("the consumer's folders import one way, types included", () => {
  const imports = files.flatMap((path) =>
    Array.from(textOf(path).matchAll(/"(\.\.?\/[^"]+\.ts)"/g), ([, target]) => [path, join(dirname(path), target)]),
  );
  expect(files.filter((path) => layerOf(path) === -1)).toEqual([]);
  expect(imports.length).toBeGreaterThan(100);
  expect(imports.filter(([path, target]) => layerOf(target) > layerOf(path))).toEqual([]);
});

test("one file knows that the journal is a queue, and none reads a queue's stored form", () => {
  expect(files.filter((path) => /DurableQueue<JournalState>/.test(textOf(path)))).toEqual(["journal/queue-journal.ts"]);
  expect(files.filter((path) => /(queue|journal)\.latest\b/i.test(textOf(path)))).toEqual([]);
});
