import { queries, rig } from "./rig.ts";

const keyedQueries = Object.fromEntries(Object.entries(queries).map(([id, query]) => [id, { ...query, key: ["id"] }]));

/** A rig whose queries are tables with the key `id`. Unless `hasRows` is false, its router keeps their rows. */
export async function tableRig({ hasRows = true } = {}) {
  const r = await rig();
  const restartRouter = () => r.startRouter({ queries: keyedQueries, keepRows: hasRows });
  await restartRouter();
  const tables = { parcels: new Map(), vans: new Map() };
  const resumes = [];
  const create = r.create.bind(r);
  return Object.assign(r, {
    tables,
    resumes,
    restartRouter,

    /** Records the calls of `onResume`, if one is given. */
    create: ({ onResume, ...options } = {}) =>
      create({
        ...options,
        ...(onResume && { onResume: (resume) => (resumes.push({ ...resume, at: r.clock.now() }), onResume(resume)) }),
      }),

    /** Inserts or updates the rows, in one event. */
    async put(rows, queryId = "parcels") {
      const table = tables[queryId];
      const [added, updated] = [[], []];
      for (const after of [rows].flat()) {
        if (table.has(after.id)) updated.push({ before: table.get(after.id), after });
        else added.push(after);
        table.set(after.id, after);
      }
      await r.emit({ queryId, added, updated });
      await r.clock.settle();
    },

    async remove(ids, queryId = "parcels") {
      const table = tables[queryId];
      const deleted = [ids].flat().map((id) => table.get(id));
      for (const { id } of deleted) table.delete(id);
      await r.emit({ queryId, deleted });
      await r.clock.settle();
    },

    /** Steps the clock until nothing waits, and gives the status. */
    async idle(agent, withinMs = 600_000) {
      await r.clock.advance(500);
      const isIdle = async () => {
        const { waiting, lanes } = await agent.status();
        return waiting === 0 && lanes.every(({ cause }) => cause !== "loading_rows");
      };
      await r.clock.until(isIdle, { withinMs });
      return agent.status();
    },

    /** Kills the agent's process, starts another, and lets the dead one's lease run out. */
    async crashAndStart(agent, options) {
      agent.backend.crash();
      const next = await r.start(options);
      await r.clock.advance(11_000);
      return next;
    },
  });
}

export const changesIn = (wakes) => wakes.flatMap(({ changes }) => changes);
/** Such as `i1` for an insert of the row with ID 1, and `u1=5` for an update to `n: 5`. */
export const brief = (wakes) =>
  changesIn(wakes).map(
    ({ op, before, after }) => `${op}${(after ?? before).id}${after?.n === undefined ? "" : `=${after.n}`}`,
  );
export const whyOf = async (agent, id, queryId = "parcels") =>
  (await agent.explain({ queryId, key: { id } })).changes.map(({ reason }) => reason);
