// Both sides are the guide's own code.
import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { runPage } from "../support/doc-code.ts";
import { Child, freePort, repositoryRoot, testScope } from "../support/index.ts";
import { pythonPath } from "../support/python.ts";

const page = "docs/guides/wake-a-webhook.md";
const [, receiverSource] = /```python\n(.*?)```/s.exec(readFileSync(join(repositoryRoot, page), "utf8"));
const newSecret = () => randomBytes(32).toString("base64");

/** The first two attempts are signed with a secret that the receiver does not have. */
const agentSource = `
  import { JsonNumber } from "drasi-agent-router/contracts";
  import { startTestRouter } from "drasi-agent-router/testing";
  const outdated = webhook({ url: process.env.WEBHOOK_URL, secret: process.env.OLD_SECRET });
  const router = await startTestRouter({ queries: ["q"], handlerMsMax: 60_000 });
  const [errors, reports] = [[], []];
  const agent = await router.startAgent({
    subscriptions: { q: {} },
    onWake: (wake) => (wake.attempt <= 2 ? outdated : handlers.onWake)({ ...wake, report: (spend) => reports.push(spend) }),
    onError: (error) => errors.push(error.message),
  });
  const after = { id: 9007199254740993n, total: new JsonNumber("0.12345678901234567890123"), name: "Zoë 📦" };
  const [{ changes }] = await router.emit("q", { after });
  const { handled, dead } = (await agent.status()).counts;
  console.log(JSON.stringify({ key: changes[0].idempotencyKey, handled, dead, errors, reports }));`;

test("a receiver in Python verifies a wake with the stock library, and refuses another secret", async () => {
  const [scope, port] = [testScope(), await freePort()];
  const env = {
    PORT: String(port),
    WEBHOOK_URL: `http://127.0.0.1:${port}/wakes`,
    WEBHOOK_SECRET: `whsec_${newSecret()}`,
  };
  const receiver = new Child(scope, await pythonPath("webhook"), { args: ["-X", "utf8", "-c", receiverSource], env });
  await receiver.waitFor("its port", () => fetch(env.WEBHOOK_URL).then(() => true));

  const printed = await runPage(scope, page, { after: agentSource, env: { ...env, OLD_SECRET: newSecret() } });
  const { key, ...seen } = JSON.parse(printed);
  const [refused, free] = [expect.stringContaining("answered 401"), { tokens: 0, cost: 0 }];
  expect(seen).toEqual({
    handled: 1,
    dead: 0,
    errors: [refused, refused],
    reports: [free, free, { tokens: 1200, cost: 0.0042 }],
  });
  await receiver.waitForLine(key);
  expect(receiver.stdout).toBe(
    `${key} i {'id': 9007199254740993, 'total': Decimal('0.12345678901234567890123'), 'name': 'Zoë 📦'}\n`,
  );
});
