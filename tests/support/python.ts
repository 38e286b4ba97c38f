import { execFile } from "node:child_process";
import { hash } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, mkdtemp, rename, rm } from "node:fs/promises";
import { homedir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";

/** Each list has an environment of its own. Changing a list makes a new one. */
const environments = {
  contracts: ["drasi-agent-router-contracts==0.1.0a1"],
  mcp: ["mcp==2.4.1"],
  agent: ["drasi-agent-router-contracts==0.1.0a1", "mcp==2.4.1", "dapr==1.19.0"],
  // It imports names that version 2 of mcp no longer has.
  langchainDrasi: ["langchain-drasi==0.1.0", "mcp<2"],
  webhook: ["standardwebhooks==1.1.0"],
};
type EnvironmentName = keyof typeof environments;

const run = promisify(execFile);
const cache = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "drasi-agent-router");
const interpreters: Partial<Record<EnvironmentName, Promise<string>>> = {};

/** The path of a Python that has the requirements. The first call on a machine installs them. */
export function pythonPath(name: EnvironmentName = "contracts"): Promise<string> {
  return (interpreters[name] ??= ensureEnvironment(environments[name]));
}

async function ensureEnvironment(requirements: string[]): Promise<string> {
  const { stdout: version } = await run("python3", ["--version"]);
  const home = join(cache, `python-${hash("sha256", [version, ...requirements].join("\n")).slice(0, 12)}`);
  const python = join(home, "bin/python");
  if (existsSync(python)) return python;

  // Built aside and renamed, so that an interrupted or simultaneous run never leaves half an environment.
  await mkdir(cache, { recursive: true });
  const draft = await mkdtemp(`${home}-draft-`);
  try {
    await run("python3", ["-m", "venv", draft]);
    await run(join(draft, "bin/python"), ["-m", "pip", "install", "--quiet", ...requirements]);
    await rename(draft, home).catch((error: unknown) => {
      if (!existsSync(python)) throw error;
    });
  } finally {
    await rm(draft, { recursive: true, force: true });
  }
  return python;
}

/** Runs Python source with `stdin` as its input, and gives what it printed. Rejects with the traceback if it fails. */
export async function runPython(source: string, stdin = ""): Promise<string> {
  const running = run(await pythonPath(), ["-X", "utf8", "-c", source], { maxBuffer: 256 * 1024 * 1024 });
  // A script that exits early closes the pipe; its exit status is the failure worth reporting.
  running.child.stdin?.on("error", () => {}).end(stdin);
  return (await running).stdout;
}

const parseEach = `
import importlib, json, sys
from jsonschema.exceptions import ValidationError
from drasi_agent_router_contracts import parse

name, texts = json.load(sys.stdin)
model = getattr(importlib.import_module("drasi_agent_router_contracts.models." + name), name)

def accepts(text):
    try:
        parse(model, json.loads(text))
        return True
    except (ValueError, ValidationError):
        return False

print(json.dumps([accepts(text) for text in texts]))
`;

/** Whether the Python package's `parse` accepts each JSON text as the named model. */
export async function pythonParse(modelName: string, jsonTexts: string[]): Promise<boolean[]> {
  return JSON.parse(await runPython(parseEach, JSON.stringify([modelName, jsonTexts])));
}
