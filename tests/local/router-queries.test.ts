import { mkdirSync, renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { AgentDelivery, decodeJson, parse } from "@drasi-agent-router/contracts";
import { expect, test } from "vitest";
import { testScope } from "../support/index.ts";
import { inbox, rig, subscriber } from "../support/rig.ts";

const file = (title, more = "") => `title: ${title}\ndescription: D\n${more}`;

/** A router on a folder that changes as a ConfigMap volume does. */
async function setUp(content = file("Parcels")) {
  const folder = testScope().directory();
  let version = 0;
  let names: string[] = [];
  function mount(files) {
    mkdirSync(join(folder, `..${++version}`));
    for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, `..${version}`, name), text);
    symlinkSync(`..${version}`, join(folder, "..next"));
    renameSync(join(folder, "..next"), join(folder, "..data"));
    for (const name of names) rmSync(join(folder, name));
    names = Object.keys(files);
    for (const name of names) symlinkSync(`..data/${name}`, join(folder, name));
  }
  mount({ parcels: content });
  const made = await rig();
  await made.startRouter({ queries: undefined, queryConfigPath: folder });
  const { clock, world, log, router } = made;
  const subscribe = (query_id) =>
    router.callTool("subscribe", { query_id, operations: ["i", "u"], subscriber, subscription_incarnation: "1" });
  await subscribe("parcels");
  return {
    clock,
    mount,
    subscribe,
    router,
    change: (files) => (mount(files), clock.advance(2_000)),
    emit: (event) => made.emit(event).then(() => clock.advance(100)),
    catalog: async () => (await router.callTool("list_queries")).structuredContent.queries,
    eventIds: () => world.messages(inbox).map((text) => parse(AgentDelivery, decodeJson(text).data).eventId.slice(9)),
    logged: (words) => log.lines.filter((line) => JSON.stringify(line).includes(words)),
  };
}

test("an edit changes the catalog and the intake, whose settings stay out of the catalog", async () => {
  const { change, catalog, emit, eventIds, logged } = await setUp();
  const event = {
    added: [{}],
    updated: [
      { before: null, after: {} },
      { before: {}, after: {} },
    ],
  };
  await emit(event);
  expect([eventIds(), logged("null_before").length > 0]).toEqual([[], true]);
  await change({ parcels: file("Late", "nullBeforeAsInsert: true\nskipBootstrap: true") });
  expect(await catalog()).toEqual([{ query_id: "parcels", title: "Late", description: "D" }]);
  await emit(event);
  await emit({ ...event, sourceTimeMs: 0 });
  expect(eventIds().map(String).sort()).toEqual(["parcels:2:i:0", "parcels:2:i:1", "parcels:2:u:0"]);
});

test("a bad edit is logged once with its file, and the last good catalog stays until it is mended", async () => {
  const { clock, change, catalog, logged } = await setUp();
  const good = await catalog();
  await change({ parcels: file("Late"), vans: file("Vans", "skipBootstrap: yes") });
  await clock.advance(10_000);
  expect(await catalog()).toEqual(good);
  expect(logged("Could not reload").map(({ fields }) => fields.cause)).toEqual([
    expect.stringMatching(/vans".*skipBootstrap must be true or false/),
  ]);
  await change({ parcels: file("Late"), vans: file("Vans") });
  expect((await catalog()).map(({ title }) => title)).toEqual(["Late", "Vans"]);
});

test("a new query works at once, a removed one leaves, and one that comes back has its rules", async () => {
  const { change, catalog, subscribe, emit, eventIds } = await setUp();
  await change({ vans: file("Vans") });
  expect((await catalog()).map(({ query_id }) => query_id)).toEqual(["vans"]);
  expect((await subscribe("parcels")).content[0].text).toContain("unknown_query");
  await subscribe("vans");
  await emit({ queryId: "vans", added: [{}] });
  await emit({ added: [{}] });
  await change({ vans: file("Vans"), parcels: file("Parcels") });
  await emit({ added: [{}] });
  expect(eventIds()).toEqual(["vans:1:i:0", "parcels:3:i:0"]);
});

test("a file that is missing for one look stays in the catalog, and a stop ends the looking", async () => {
  const { clock, mount, catalog, router } = await setUp();
  mount({});
  await clock.advance(1_000);
  expect(await catalog()).toHaveLength(1);
  await clock.until(router.stop());
  await clock.advance(5_000);
  expect(await catalog()).toHaveLength(1);
});

test("a reused sequence is delivered and warned of, and a retry or a late event is only delivered", async () => {
  const { emit, eventIds, logged } = await setUp();
  const events = [
    [5, 50],
    [7, 70],
    [5, 50],
    [6, 60],
    [7, 71],
    [7, 71],
    [5_005, 80],
    [5, 50],
    [1, 90],
    [2, 91],
  ];
  for (const [sequence, sourceTimeMs] of events) await emit({ sequence, sourceTimeMs, added: [{}] });
  expect(eventIds()).toHaveLength(10);
  expect(logged("reused a sequence").map(({ fields }) => fields.sequence)).toEqual(["7", "1"]);
});
