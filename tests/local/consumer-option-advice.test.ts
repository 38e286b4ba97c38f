import { expect, test } from "vitest";
import { z } from "zod";
import { rig, subscribed } from "../support/rig.ts";

const schema = z.object({ id: z.number(), kg: z.number() });
const [bad, good] = [
  { id: 1, kg: "SECRET" },
  { id: 1, kg: 5 },
];

test("coalesce: false is accepted, and overrides the query's default", async () => {
  const { r, agent } = await subscribed({ queries: { parcels: { key: ["id"], coalesce: true } } }, { coalesce: false });
  await r.emit({ added: [good] });
  await r.emit({ deleted: [good] });
  expect((await r.drained(agent, 2)).counts).toMatchObject({ handled: 2, merged: 0 });
});

test.each([
  [{ subscriptions: { parcels: {}, vans: { where: "(" } } }, "subscriptions.vans: where: is not valid CEL"],
  [{ queries: { vans: { where: "true &&\n  op @" } } }, "is not valid CEL, at line 2, column 6"],
  [{ queries: { vans: { where: "kg > 1" } } }, "queries.vans: where: may name only"],
  [{ queries: { vans: { key: "id" } } }, "queries.vans.key: must be a list of columns"],
  [{ queries: { vans: { coalesce: 1 } } }, "coalesce: must be true, false or"],
  [{ queries: { vans: { catchUp: "last" } } }, 'catchUp: must be "all"'],
  [{ decisions: 5 }, "decisions: must be true, false or"],
])("a bad option is named, with what it may be: %j", async (options, message) => {
  await expect((await rig()).start(options)).rejects.toThrow(message);
});

test("a schema failure names the side and the column, and the update that repairs the row is an insert", async () => {
  const { r, agent } = await subscribed({}, { schema, key: ["id"] });
  await r.emit({ added: [bad] });
  await r.emit({ updated: [{ before: bad, after: good }] });
  await r.emit({ deleted: [bad] });
  await r.drained(agent, 3);
  expect((await r.deadLetters(agent)).map(({ detail }) => detail)).toEqual([
    `The after row does not match the subscription's schema at the column "kg".`,
    `The before row does not match the subscription's schema at the column "kg".`,
  ]);
  expect(r.wakes.flatMap(({ changes }) => changes)).toEqual([
    { eventId: "drasi:v1:parcels:2:u:0", idempotencyKey: expect.any(String), op: "i", after: good },
  ]);
});

test("with coalesce, a repair and a delete cancel", async () => {
  const { r, agent } = await subscribed({}, { schema, key: ["id"], coalesce: true });
  await r.emit({ updated: [{ before: bad, after: good }] });
  await r.emit({ deleted: [good] });
  expect((await r.drained(agent, 2)).counts).toMatchObject({ merged: 2, dead: 0 });
});

test("a misspelt column or query is warned of once", async () => {
  const { r, agent } = await subscribed({ queries: { parcel: {}, vans: {} } }, { key: ["ID"], changed: ["kg", "gk"] });
  await r.emit({ added: [good, good] });
  await r.drained(agent, 2);
  expect(r.log.lines.filter(({ level }) => level === "warn").map(({ fields }) => fields)).toEqual([
    { queryId: "parcel" },
    { queryId: "parcels", option: "key", column: "ID" },
    { queryId: "parcels", option: "changed", column: "gk" },
  ]);
});
