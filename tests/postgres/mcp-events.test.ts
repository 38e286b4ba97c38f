import { setTimeout } from "node:timers/promises";
import { expect, test } from "vitest";
import { eventually, freePort, testScope } from "../support/index.ts";
import { connectEvents, deliveryModes, Endpoint } from "../support/mcp-events.ts";
import { launchReaction } from "../support/mcp-reaction.ts";
import { sharedServer, tickets } from "./databases.ts";
import { sqlFolder } from "./served.ts";

const { create } = sharedServer();
const token = "ann-0123456789abcdef";
const sql = "SELECT * FROM tickets";
const kills = 3;

test("across kill -9, the official client gets every event by poll, stream and webhook, or is told of a gap", async () => {
  const [scope, database] = [testScope(), await create(tickets)];
  const endpoint = await Endpoint.start(scope);
  const queries = sqlFolder(scope, { kept: { sql }, unkept: { sql, history: false } }).path;
  const args = ["--embedded", `${scope.directory()}/live.db`, "--queries", queries, "--database", database.url];
  args.push("--port", `${await freePort()}`, "--events-port", "0", "--history", "1d");
  const launch = () =>
    launchReaction(scope, args, { MCP_AUTH_TOKEN: token, MCP_WEBHOOK_TRUSTED_ORIGINS: endpoint.origin });
  let reaction = await launch();
  const { follow } = await connectEvents(scope, { url: reaction.url, token, endpoint });
  const followAll = (name) => Promise.all(deliveryModes.map((delivery) => follow({ name, delivery })));
  const [kept, unkept] = [await followAll("kept"), await followAll("unkept")];
  const idsOf = ({ events }) => events.map(({ data }) => data.after.id);

  const written = [];
  let isWriting = true;
  async function write() {
    const id = 100 + written.length;
    await database.query("INSERT INTO tickets VALUES ($1, 'new')", [id]);
    written.push(id);
  }
  const writing = (async () => {
    while (isWriting) await write().then(() => setTimeout(50));
  })();
  scope.defer(() => ((isWriting = false), writing));
  for (let kill = 0; kill < kills; kill++) {
    const count = written.length;
    // Each is killed in the middle of delivering.
    await eventually(() => [kept[1], kept[2]].every((heard) => idsOf(heard).includes(100 + count)), {
      withinMs: 60_000,
    });
    await reaction.child.kill("SIGKILL");
    reaction = await launch();
  }
  isWriting = false;
  await writing;

  await eventually(() => kept.every(({ events }) => events.length >= written.length), { withinMs: 120_000 });
  for (const heard of kept) {
    expect({ ids: idsOf(heard).sort((a, b) => a - b), gaps: heard.gaps }).toEqual({ ids: written, gaps: 0 });
  }
  // With no history each restart is a gap, after which events come again.
  const hasRecovered = async () => {
    await write();
    await setTimeout(2_500);
    return unkept.every((heard) => idsOf(heard).includes(written.at(-1)));
  };
  await eventually(hasRecovered, { withinMs: 120_000 });
  expect(unkept.map(({ gaps, error }) => [gaps > 0, error])).toEqual(Array(3).fill([true, undefined]));
});
