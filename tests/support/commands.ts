import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { onTestFinished, vi } from "vitest";
import { main } from "@drasi-agent-router/cli";
import { inbox, operated } from "./operated-router.ts";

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
  onTestFinished(() => server.close().closeAllConnections());
  await once(server, "listening");
  return `http://127.0.0.1:${server.address().port}`;
}

/** A router on a stepped clock, behind a real port. Replace `current` to restart it. */
export async function served(options = {}) {
  const r = await operated({ outbox: { ageMsMax: 60_000 }, ...options });
  const self = { ...r, current: r, calls: [] };
  self.url = await listen(async (request, response) => {
    const { method, url, headers } = request;
    if (!self.current) return void response.destroy();
    self.calls.push(url);
    const body = await text(request);
    const answer = await self.current.clock.until(self.current.process.request({ method, url, body, headers }));
    response.writeHead(answer.status, answer.headers).end(answer.body);
  });
  self.run = (words, env = {}) => command(words, { ROUTER_URL: self.url, ...env });
  self.letters = async (flags = "") => (await self.run(`dead-letters list --json ${flags}`.trim())).json().dead_letters;
  /** Gives each agent one dead letter for each row. */
  self.deadLetter = async (names, rows) => {
    for (const name of names) await r.subscribe(name).then(() => r.broken.add(inbox(name)));
    await r.send({ added: rows.map((row) => JSON.stringify(row)).join() });
    await r.clock.advance(120_000);
  };
  return self;
}
