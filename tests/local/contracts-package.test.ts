import { execFile } from "node:child_process";
import { mkdir, mkdtemp, readdir, readFile, rm, symlink } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";

const run = promisify(execFile);
const root = join(import.meta.dirname, "../..");

const useThePackage = `
import { createRequire } from "node:module";
import { routerDeadLetterTopic } from "@drasi-agent-router/contracts";
const require = createRequire(process.cwd() + "/");
const [topics] = require("@drasi-agent-router/contracts/fixtures/names.json").topics;
const schema = require("@drasi-agent-router/contracts/schemas/AgentDelivery.json");
console.log(routerDeadLetterTopic(topics.routerId) === topics.routerDeadLetters, schema.$id);
`;

test("the contracts pack alone, and work with only zod beside them", async () => {
  const folder = await mkdtemp(join(tmpdir(), "contracts-package-"));
  onTestFinished(() => rm(folder, { recursive: true }));
  await run("npm", ["pack", "-w", "packages/contracts", "--pack-destination", folder], { cwd: root });
  await run("tar", ["-xzf", ...(await readdir(folder))], { cwd: folder });
  const unpacked = join(folder, "package");
  await mkdir(join(folder, "node_modules"));
  await symlink(join(root, "node_modules/zod"), join(folder, "node_modules/zod"));

  const manifest = JSON.parse(await readFile(join(unpacked, "package.json"), "utf8"));
  expect(Object.keys(manifest.dependencies)).toEqual(["zod"]);
  const { stdout } = await run(process.execPath, ["--input-type=module", "-e", useThePackage], {
    cwd: unpacked,
    env: { ...process.env, NO_COLOR: "1", FORCE_COLOR: undefined },
  });
  expect(stdout).toBe("true AgentDelivery.json\n");
});
