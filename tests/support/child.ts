import { type ChildProcess, spawn } from "node:child_process";
import { fileURLToPath } from "node:url";
import { eventually } from "./eventually.ts";
import type { Scope } from "./scope.ts";

export const repositoryRoot: string = fileURLToPath(new URL("../..", import.meta.url));

export interface ChildOptions {
  readonly args?: readonly string[];
  /** Added to this process's environment. */
  readonly env?: Readonly<Record<string, string | undefined>>;
  readonly cwd?: string;
}

export interface Exit {
  readonly code: number | null;
  readonly signal: NodeJS.Signals | null;
}

const running = new Set<ChildProcess>();
process.on("exit", () => {
  for (const child of running) child.kill("SIGKILL");
});

/** A process whose output is kept, and which is killed when its scope closes. */
export class Child {
  stdout = "";
  stderr = "";
  /** Both streams, as they arrived. */
  output = "";
  readonly exited: Promise<Exit>;
  readonly #process: ChildProcess;

  constructor(scope: Scope, command: string, { args = [], env, cwd }: ChildOptions = {}) {
    const child = spawn(command, args, { cwd, env: { ...process.env, ...env }, stdio: ["ignore", "pipe", "pipe"] });
    this.#process = child;
    running.add(child);
    for (const stream of ["stdout", "stderr"] as const) {
      child[stream].setEncoding("utf8").on("data", (text: string) => {
        this[stream] += text;
        this.output += text;
      });
    }
    child.on("error", (error) => (this.output += `${error.message}\n`));
    this.exited = new Promise((resolve) => {
      child.on("close", (code, signal) => {
        running.delete(child);
        resolve({ code, signal });
      });
    });
    scope.defer(() => this.kill("SIGKILL"));
  }

  get pid(): number | undefined {
    return this.#process.pid;
  }

  /** Sends the signal and waits for the process to end. */
  kill(signal: NodeJS.Signals = "SIGKILL"): Promise<Exit> {
    this.signal(signal);
    return this.exited;
  }

  /** Sends the signal without waiting, as SIGSTOP and SIGCONT need. */
  signal(signal: NodeJS.Signals): void {
    this.#process.kill(signal);
  }

  /** The whole lines of both streams so far: standard output's, then standard error's. */
  lines(): string[] {
    return [this.stdout, this.stderr].flatMap((text) => text.split("\n").slice(0, -1));
  }

  /** The first line, old or new, that holds the text or matches the pattern. */
  waitForLine(pattern: string | RegExp, options?: { readonly withinMs?: number }): Promise<string> {
    const matches = (line: string): boolean =>
      typeof pattern === "string" ? line.includes(pattern) : pattern.test(line);
    return this.waitFor(`a line with ${pattern}`, () => this.lines().find(matches), options);
  }

  /** Like `eventually`, but fails as soon as the process ends, and shows its output. */
  async waitFor<T>(
    what: string,
    condition: () => T | undefined | false | Promise<T | undefined | false>,
    options?: { readonly withinMs?: number },
  ): Promise<T> {
    const found = await eventually(async () => {
      const hasEnded = !running.has(this.#process);
      const value = await Promise.resolve()
        .then(condition)
        .catch(() => undefined);
      return value !== undefined && value !== false ? { value } : hasEnded && "ended";
    }, options).catch(() => "timed out");
    if (typeof found !== "string") return found.value;
    throw new Error(`Waiting for ${what} from ${this.#process.spawnfile}: ${found}.\n${this.output.slice(-4000)}`);
  }
}

/** Runs a TypeScript file, given from the repository's root or in full, in a single Node process. */
export function spawnSource(scope: Scope, file: string | URL, options: ChildOptions = {}): Child {
  const root = new URL("../..", import.meta.url);
  const path = typeof file === "string" && file.startsWith("/") ? file : fileURLToPath(new URL(file, root));
  const loader = new URL("node_modules/tsx/dist/loader.mjs", root).href;
  const args = ["--conditions=drasi-source", "--import", loader, path, ...(options.args ?? [])];
  return new Child(scope, process.execPath, { ...options, args });
}

/** Runs `drasi-agent-router`, as `bundle-command.ts` built it for this run of the tests. */
export function spawnCommand(scope: Scope, options: ChildOptions): Child {
  const args = [process.env.DRASI_TEST_COMMAND as string, ...(options.args ?? [])];
  return new Child(scope, process.execPath, { ...options, args });
}
