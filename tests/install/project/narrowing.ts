// Each expected error is a mistake that must not compile. All the rest must.
import { createAgent } from "drasi-agent-router/consumer";
import { memory } from "drasi-agent-router/runtime";
import { startTestRouter } from "drasi-agent-router/testing";
import { z } from "zod";

const subscriber = { namespace: "local", app_id: "depot", agent_name: "Dispatcher" };
const base = { routerId: "local/router", subscriber, backend: memory() };
const schema = z.object({ id: z.number(), depot: z.string() });
const renaming = z.object({ parcel_id: z.number() }).transform((row) => ({ id: row.parcel_id }));

const agent = createAgent({
  ...base,
  subscriptions: {
    inserts: {
      operations: ["i"],
      schema,
      key: ["id"],
      changed: ["depot"],
      groupBy: ["depot", "id"],
      onWake({ changes }) {
        for (const { before, after, idempotencyKey } of changes) {
          console.log(after.depot.length, idempotencyKey.length);
          // @ts-expect-error An insert has no before.
          console.log(before.depot);
          // @ts-expect-error The schema has no such column.
          console.log(after.van);
        }
      },
    },
    deletes: {
      operations: ["d"],
      onWake({ changes }) {
        console.log(changes.map(({ before }) => before.id));
        // @ts-expect-error A delete has no after.
        console.log(changes.map(({ after }) => after.id));
      },
    },
    updates: { operations: ["u"], onWake: ({ changes }) => changes.map(({ before, after }) => [before.id, after.id]) },
    both: { operations: ["i", "u"], schema, onWake: ({ changes }) => changes.map(({ after }) => after.depot) },
    // @ts-expect-error An update that repairs a row comes as an insert.
    repairs: { operations: ["u"], schema, onWake: ({ changes }) => changes.map(({ before }) => before.depot) },
    // @ts-expect-error The default is all three.
    all: { schema, onWake: ({ changes }) => changes.map(({ after }) => after.depot) },
    renamed: { schema: renaming, key: ["parcel_id"], onWake: ({ changes }) => changes[0]?.after?.id.toFixed() },
    loose: { schema: z.looseObject({ id: z.number() }), key: ["any"] },
    unchecked: { key: ["any"] },
    bare: {},
  },
  queries: { vans: { schema, key: ["id"], onWake: ({ changes }) => changes[0]?.after?.depot.length } },
});

// @ts-expect-error Misspelt.
createAgent({ ...base, subscriptions: { q: { schema, key: ["idd"] } } });
// @ts-expect-error Misspelt.
createAgent({ ...base, subscriptions: { q: { schema, changed: ["id", "dpot"], onWake: (wake) => wake.attempt } } });
// @ts-expect-error Misspelt.
createAgent({ ...base, queries: { q: { schema, groupBy: ["dpot"] } } });
// @ts-expect-error A key is read before the schema renames it.
createAgent({ ...base, subscriptions: { q: { schema: renaming, key: ["id"] } } });
// @ts-expect-error There is no such operation.
createAgent({ ...base, subscriptions: { q: { operations: ["x"] } } });
// @ts-expect-error There is no such option.
createAgent({ ...base, subscriptions: { q: { kye: ["id"] } } });
// @ts-expect-error Misspelt.
await agent.subscribe("q", { schema, key: ["idd"] });
await agent.subscribe("q", { schema, key: ["id"], operations: ["i"], onWake: (w) => w.changes.map((c) => c.after.id) });
// @ts-expect-error A delete has no after.
await agent.subscribe("q", { operations: ["i", "d"], onWake: (w) => w.changes.map((c) => c.after.id) });

const router = await startTestRouter({ queries: ["q"] });
await router.startAgent({
  subscriptions: { q: { schema, key: ["id"], operations: ["i"], onWake: (w) => w.changes.map((c) => c.after.id) } },
});
// @ts-expect-error Misspelt.
await router.startAgent({ subscriptions: { q: { schema, key: ["idd"] } } });
