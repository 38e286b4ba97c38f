import { join } from "node:path";
import { unprivilegedProgram } from "../support/programs.ts";
import { startOutside } from "./folder.ts";

/** A shown line may leave things out with "…", and columns may be of any width. */
function matcherOf(shown) {
  const parts = shown.trim().split("…");
  return new RegExp(parts.map((part) => part.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&").replace(/ +/g, " +")).join(".*"));
}

/**
 * A reader's terminals, which share a working folder and variables. `own` replaces the values that a page exports. The
 * router listens on `port`.
 */
export function openTerminals(scope, { home, own, port }) {
  const env = { ROUTER_URL: `http://127.0.0.1:${port}` };
  const services = new Map();
  /** Gives what every terminal has printed since the last command was typed. */
  let recentOutput = () => "";

  function start(line) {
    const earlier = [...services.values()].map((child) => [child, child.output.length]);
    const child = startOutside(scope, "bash", { args: ["-c", line], cwd: self.cwd, env });
    recentOutput = () => [child.output, ...earlier.map(([each, seen]) => each.output.slice(seen))].join("\n");
    return child;
  }

  async function startService(name, line, readyLine) {
    services.set(name, start(`exec ${line}`));
    await services.get(name).waitForLine(readyLine);
  }

  const self = {
    cwd: home,

    /** Waits until the command has succeeded or, for the router and the agent, until it is ready. */
    async type(line) {
      if (line.startsWith("export ")) {
        for (const [, name, value] of line.matchAll(/(\w+)=(\S+)/g)) env[name] = own[name] ?? value;
      } else if (line.includes(" serve ")) {
        await startService("router", `${line} --port ${port}`, "is ready");
      } else if (line.startsWith("node ")) {
        await startService("agent", line, "Waiting for");
      } else {
        // psql comes with the tests' own server, which may be off the PATH.
        const psql = line.startsWith("psql ") && (await unprivilegedProgram("psql", "postgresql"));
        const child = start(psql ? `'${psql}'${line.slice("psql".length)}` : line);
        if ((await child.exited).code !== 0) throw new Error(`This failed: ${line}\n${child.output}`);
        self.cwd = join(self.cwd, line.match(/\bcd (\S+)/)?.[1] ?? ".");
      }
    },

    /** Presses Ctrl-C at the "router" or the "agent", which must then end cleanly. */
    async interrupt(name) {
      const child = services.get(name);
      services.delete(name);
      if ((await child.kill("SIGINT")).code !== 0)
        throw new Error(`The ${name} did not stop cleanly.\n${child.output}`);
    },

    /** Those of the lines that have not been printed since the last command was typed, and if so what has been. */
    notPrinted(lines) {
      const missing = lines.filter((line) => !matcherOf(line).test(recentOutput()));
      return missing.length === 0 ? [] : [...missing, recentOutput()];
    },
  };
  return self;
}
