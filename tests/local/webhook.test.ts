import { json } from "node:stream/consumers";
import { webhook } from "drasi-agent-router/adapters/webhook";
import { startTestRouter } from "drasi-agent-router/testing";
import { expect, onTestFinished, test } from "vitest";
import { listen } from "../support/commands.ts";
import { eventually } from "../support/index.ts";

const secret = Buffer.alloc(32, "signing key").toString("base64");

async function agentPostingTo(answer, options = {}) {
  const router = await startTestRouter({ queries: ["q"], handlerMsMax: 60_000 });
  onTestFinished(() => router.stop());
  const posts = [];
  const url = await listen(async (request, response) => {
    posts.push({ id: request.headers["webhook-id"], at: router.clock.now(), ...(await json(request)) });
    await answer(response, posts.at(-1));
  });
  const agent = await router.startAgent({ onWake: webhook({ url, secret }), subscriptions: { q: {} }, ...options });
  return { router, agent, posts };
}

test("a rotated secret is an outage from its first 401, and costs no change", async () => {
  const states = [];
  const { router, agent, posts } = await agentPostingTo(async (response, { attempt }) => {
    states.push((await agent.status()).lanes[0].state);
    response.writeHead(attempt <= 12 ? 401 : 200).end();
  });
  await router.emit("q", { after: { id: 1 } });
  expect(states).toEqual(["ready", ...Array(12).fill("outage")]);
  expect(new Set(posts.flatMap(({ id, idempotencyKey }) => [id, idempotencyKey])).size).toBe(1);
  expect((await agent.status()).counts).toMatchObject({ handled: 1, dead: 0 });
});

test("the next attempt waits for Retry-After", async () => {
  const { router, posts } = await agentPostingTo((response, { attempt }) =>
    response.writeHead(attempt === 1 ? 503 : 200, { "retry-after": "300" }).end(),
  );
  await router.emit("q", { after: { id: 1 } });
  expect(posts[1].at - posts[0].at).toBeGreaterThanOrEqual(300_000);
});

test("a batch that is too large is halved, and only the refused change is a dead letter", async () => {
  const { router, agent, posts } = await agentPostingTo((response, { changes }) =>
    response.writeHead(changes.length > 2 ? 413 : changes.some(({ after }) => after.id === 3) ? 422 : 200).end(),
  );
  await router.emit(
    "q",
    [1, 2, 3, 4].map((id) => ({ after: { id } })),
  );
  expect(
    posts.map(({ changes }) => changes.map(({ after }) => after.id).join("")).sort((a, b) => a.localeCompare(b)),
  ).toEqual(["12", "1234", "3", "34", "4"]);
  expect((await agent.status()).counts).toMatchObject({ handled: 3, dead: 1 });
  const letters = [];
  for await (const letter of agent.deadLetters()) letters.push(letter);
  expect(letters).toMatchObject([{ reason: "gave_up", detail: "The webhook answered 422." }]);
});

test("a receiver that never answers is an outage at timeoutMs", async () => {
  const { router, agent, posts } = await agentPostingTo(() => {}, { timeoutMs: 30_000 });
  await router.publish("q", { after: { id: 1 } });
  await router.clock.advance(5_000);
  await eventually(() => posts.length === 1);
  await router.clock.advance(posts[0].at + 30_000 - router.clock.now());
  await eventually(async () => (await agent.status()).lanes[0].state === "outage");
  expect((await agent.status()).counts.dead).toBe(0);
});
