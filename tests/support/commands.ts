import { once } from "node:events";
import { createServer } from "node:http";
import { onTestFinished, vi } from "vitest";
import { main } from "@drasi-agent-router/cli";

const variables = ["ADMIN_TOKEN", "AGENT_ADMIN_TOKEN", "DAPR_API_TOKEN", "APP_API_TOKEN", "ROUTER_URL"];

/** Runs a command in this process, one at a time. Words given as one string are split at spaces. */
export async function command(words, env = {}) {
  const printed = { stdout: "", stderr: "" };
  const spies = [
    vi.spyOn(console, "log").mockImplementation((line) => (printed.stdout += `${line}\n`)),
    vi.spyOn(console, "error").mockImplementation((line) => (printed.stderr += `${line}\n`)),
    ...["stdout", "stderr"].map((name) =>
      vi.spyOn(process[name], "write").mockImplementation((text) => !!(printed[name] += text)),
    ),
  ];
  for (const name of variables) vi.stubEnv(name, env[name]);
  try {
    const code = await main(typeof words === "string" ? words.split(" ") : words);
    return { code, ...printed, json: () => JSON.parse(printed.stdout) };
  } finally {
    for (const spy of spies) spy.mockRestore();
    vi.unstubAllEnvs();
  }
}

/** Serves until the test ends, and gives the URL. */
export async function listen(listener) {
  const server = createServer(listener).listen(0, "127.0.0.1");
  onTestFinished(() => void server.close().closeAllConnections());
  await once(server, "listening");
  return `http://127.0.0.1:${server.address().port}`;
}
