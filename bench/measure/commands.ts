// Lets a benchmark call functions in a process of its own, whose time and memory are then its alone.
import { fork } from "node:child_process";
import { once } from "node:events";
import type { Scope } from "../../tests/support/scope.ts";

type Commands = Record<string, (argument: never) => Promise<unknown>>;

export type Call<Served extends Commands> = <Name extends keyof Served & string>(
  name: Name,
  ...argument: Parameters<Served[Name]>
) => Promise<Awaited<ReturnType<Served[Name]>>>;

/** In the child. A command that throws ends the process, as does the end of its parent. */
export function serveCommands(commands: Commands): void {
  process.on("message", ([name, argument]: [string, never]) => {
    void commands[name]?.(argument).then((result) => process.send?.({ result }));
  });
  process.on("disconnect", () => process.exit());
}

/** Starts a bundled program that calls `serveCommands`. It takes one call at a time. */
export function startCommands<Served extends Commands>(scope: Scope, program: string): Call<Served> {
  const child = fork(program, { execArgv: ["--expose-gc"] });
  const ended = new AbortController();
  child.on("exit", () => ended.abort());
  scope.defer(() => child.kill("SIGKILL"));
  return async (name, ...argument) => {
    child.send([name, ...argument]);
    const [{ result }] = (await once(child, "message", { signal: ended.signal })) as [{ result: never }];
    return result;
  };
}
