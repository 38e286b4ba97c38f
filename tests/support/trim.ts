import { delimiter, dirname, join } from "node:path";
import { Child, repositoryRoot } from "./child.ts";
import { deployed } from "./deployed.ts";
import { serverProgram } from "./programs.ts";

/** Runs the command of `deploy/dapr/trim-cronjob.yaml` against a test's Redis, and resolves when it ends. */
export async function runTrimJob(scope, { port }, env = {}) {
  const job = deployed("dapr/trim-cronjob.yaml", {
    "/scripts/": join(repositoryRoot, "deploy/dapr/"),
    "$(REDIS_HOST)": "127.0.0.1",
    "$(REDIS_PORT)": `"${port}"`,
  });
  const [command, ...args] = job.spec.jobTemplate.spec.template.spec.containers[0].command;
  const PATH = dirname(await serverProgram("redis-server")) + delimiter + process.env.PATH;
  const child = new Child(scope, command, { args, env: { PATH, ...env } });
  return { code: (await child.exited).code, output: child.output };
}
