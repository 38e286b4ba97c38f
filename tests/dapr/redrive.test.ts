import { agentInboxTopic, routerDeadLetterTopic } from "@drasi-agent-router/contracts";
import { expect, test } from "vitest";
import { packedEvent, routerId, startAgent, startDrasi, startRouter } from "../support/cluster.ts";
import { command } from "../support/commands.ts";
import { eventually, startRedis, startSidecar, testScope } from "../support/index.ts";
import { range } from "../support/rig.ts";

const bystander = (agent_name) => ({ namespace: "apps", app_id: "depot", agent_name });
const invoke = (sidecar, app = "sre-router-reaction.drasi-system") =>
  `http://127.0.0.1:${sidecar.httpPort}/v1.0/invoke/${app}`;

test("a broken inbox's dead letters are redriven to that agent, and to no other", async () => {
  const scope = testScope();
  const broker = await startRedis(scope);
  const tokens = { ADMIN_TOKEN: "admin", DAPR_API_TOKEN: "sidecar" };
  const [drasi, router, operator] = await Promise.all([
    startDrasi(scope, broker),
    startRouter(scope, { broker, env: { ADMIN_TOKEN: "admin", OUTBOX_AGE_MS_MAX: "500" } }),
    startSidecar(scope, { appId: "on-call", components: [], apiToken: "sidecar" }),
  ]);
  const run = (words, env = tokens) => command(`${words} --url ${invoke(operator)}`, env);
  const agent = await startAgent(scope, { broker, subscribe: ["late-parcels"] });
  await eventually(async () => (await run("rules list --json")).json().rules.length === 1);
  for (const name of ["Healthy", "AlsoBroken"]) await router.subscribe(bystander(name));
  const [healthy, alsoBroken] = ["Healthy", "AlsoBroken"].map((name) => agentInboxTopic(routerId, bystander(name)));

  // Renaming keeps the stream's consumer group for when the inbox is mended.
  const swap = "redis.call('RENAME', KEYS[1], 'set-aside'); redis.call('SET', KEYS[1], 'not a stream')";
  await broker.command("EVAL", swap, "1", agent.inbox);
  await broker.command("SET", alsoBroken, "not a stream");
  for (const sequence of range(30, 1)) await drasi.publish(packedEvent(sequence, [{ parcelId: sequence }]));
  const letters = async (flags = "") => (await run(`dead-letters list --json${flags}`)).json().dead_letters;
  await eventually(async () => (await letters()).length === 60, { withinMs: 60_000 });
  const own = await letters(" --agent CheckoutSRE --reason outbox_expired --since 1h");
  expect((await run("dead-letters redrive --agent CheckoutSRE")).code).toBe(1);

  await broker.command("RENAME", "set-aside", agent.inbox);
  await broker.command("DEL", alsoBroken);
  expect(await run("dead-letters redrive --agent CheckoutSRE --per-second 20")).toMatchObject({
    code: 0,
    stdout: "30 redriven.\n",
  });
  const changes = () => agent.wakes().flatMap((wake) => wake.changes);
  await eventually(() => changes().length >= 30);
  expect(
    changes()
      .map(({ after }) => after.parcelId)
      .sort((a, b) => a - b),
  ).toEqual(range(30, 1));
  expect(
    changes()
      .map(({ eventId }) => eventId)
      .sort(),
  ).toEqual(own.map(({ event_id }) => event_id).sort());
  const lengths = await Promise.all([agent.inbox, healthy, alsoBroken].map((topic) => broker.command("XLEN", topic)));
  expect(lengths).toEqual([30, 30, 0]);
  expect((await letters()).map((letter) => letter.agent)).toEqual(Array(30).fill("apps/depot/AlsoBroken"));
  await router.process.waitForLine(/"audit":true.*redrive.*"caller":"on-call"/);

  const refused = (said) => ({ code: 4, stderr: expect.stringContaining(said) });
  expect(await run("status", { ADMIN_TOKEN: "admin" })).toMatchObject(refused("Set DAPR_API_TOKEN"));
  expect(await run("status", { DAPR_API_TOKEN: "sidecar" })).toMatchObject(refused("Set ADMIN_TOKEN"));
  expect(await command(`status --url ${invoke(operator, "misspelt")}/method/`, tokens)).toMatchObject({
    code: 3,
    stderr: expect.stringContaining("Check the app ID"),
  });
});

test("a packed event that the sidecar dead-lettered is listed, through the app's own port", async () => {
  const scope = testScope();
  const broker = await startRedis(scope);
  const env = { APP_API_TOKEN: "app", ADMIN_TOKEN: "admin" };
  const [drasi, router] = await Promise.all([
    startDrasi(scope, broker),
    startRouter(scope, { broker, env, sidecar: { appToken: "app" } }),
  ]);
  const run = (words, tokens = env) => command(`${words} --url ${router.url}`, tokens);
  // The router does not record a refused event this long itself, so its letter can only be the sidecar's copy.
  await drasi.publish(packedEvent(1, [{ parcelId: 1, note: "x".repeat(300_000) }, "not a row"]));
  const letter = await eventually(async () => (await run("dead-letters list --json")).json().dead_letters[0]);
  expect(letter).toMatchObject({ agent: null, query_id: "late-parcels", reason: "malformed_row" });
  expect(await broker.messages(routerDeadLetterTopic(routerId))).toHaveLength(1);
  expect((await run(`dead-letters show ${letter.id}`)).stdout).toContain("not a row");
  expect(await run(`dead-letters redrive ${letter.id}`)).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("1 not_redrivable"),
  });
  expect(await run("status", { ADMIN_TOKEN: "admin" })).toMatchObject({
    code: 4,
    stderr: expect.stringContaining("Set APP_API_TOKEN"),
  });
});
