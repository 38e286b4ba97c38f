import { beforeAll, expect, test } from "vitest";
import { suiteScope } from "../support/index.ts";
import { emptyFolder, locked, pack, readSource } from "./folder.ts";

/** Installed here, to keep them out of every `npm ci`. */
const checkers = ["publint@0.3.25", "@arethetypeswrong/cli@0.18.5"];
const scope = suiteScope();
const tarballs = {};
let tools;

beforeAll(async () => {
  for (const folder of [".", "packages/contracts"]) tarballs[folder] = await pack(scope, folder);
  tools = emptyFolder(scope);
  await tools.run("npm", "install", ...checkers);
});

test.each([".", "packages/contracts"])("publint and attw find nothing in the tarball of %s", async (folder) => {
  const tarball = tarballs[folder];
  expect(await tools.run("npx", "publint", "run", tarball, "--strict")).toContain("All good!");
  await expect(tools.run("npx", "attw", tarball, "--profile", "esm-only")).resolves.toMatch(/node16 \(from ESM\)/);
  const licence = await tools.run("tar", "-xzOf", tarball, "package/LICENSE");
  expect(licence).toBe(readSource("LICENSE"));
  expect(licence).toContain("Version 2.0, January 2004");
});

test("the contracts install with only zod, and their code, types, schemas and fixtures work", async () => {
  const folder = emptyFolder(scope);
  await folder.run("npm", "install", tarballs["packages/contracts"]);
  expect(folder.installed().map(({ name }) => name)).toEqual(["@drasi-agent-router/contracts", "zod"]);

  const printed = await folder.evaluate(`
    import { createRequire } from "node:module";
    import { routerDeadLetterTopic } from "@drasi-agent-router/contracts";
    const require = createRequire(import.meta.url);
    const [topics] = require("@drasi-agent-router/contracts/fixtures/names.json").topics;
    const schema = require("@drasi-agent-router/contracts/schemas/AgentDelivery.json");
    console.log(routerDeadLetterTopic(topics.routerId) === topics.routerDeadLetters, schema.$id);`);
  expect(printed).toBe("true AgentDelivery.json\n");

  await folder.run("npm", "install", locked("@types/node"));
  folder.write(
    "use.ts",
    `import { AgentDelivery, parse } from "@drasi-agent-router/contracts";
     parse(AgentDelivery, {}).eventId satisfies string;
     // @ts-expect-error
     parse(AgentDelivery, {}).eventId satisfies number;`,
  );
  expect(await folder.typeCheck("use.ts")).toBe("");
});
