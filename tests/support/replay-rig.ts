import { queries, range, rig } from "./rig.ts";

export const unlimited = { wakesMax: 1_000_000 };
export const idRows = (count, from = 0) => range(count, from).map((id) => ({ id }));

/** A rig whose `parcels` keeps a history. `past` is the events from before the agent subscribed, a second apart. */
export async function replayRig({ past = [], history = "7d", subscription = {}, ...options } = {}) {
  const r = await rig();
  await r.startRouter({ queries: { ...queries, parcels: { ...queries.parcels, history } } });
  const emit = async (...events) => {
    for (const event of events) {
      await r.emit(event);
      await r.clock.advance(1_000);
    }
  };
  const t0 = r.clock.now();
  await emit(...past);
  const start = (more = {}) => r.start({ subscriptions: { parcels: subscription }, ...options, ...more });
  const agent = await start();
  return {
    ...r,
    r,
    t0,
    agent,
    start,
    emit,
    replay: (wanted = {}) => r.clock.until(agent.replay({ queryId: "parcels", ...wanted })),
    /** Steps the clock until the replay has ended and none of its changes is left. */
    ended: async ({ id }, by = agent) => {
      const find = async () => (await by.replays()).find((each) => each.id === id);
      await r.clock.until(async () => (({ state, waiting }) => state !== "running" && waiting === 0)(await find()), {
        withinMs: 600_000,
      });
      return find();
    },
    changes: () => r.wakes.flatMap(({ changes }) => changes),
    /** Each call so far, as its rows' IDs, with an `r` before those that were replayed. */
    trace: () =>
      r.wakes.map(({ changes }) =>
        changes.map(({ isReplay, before, after }) => `${isReplay ? "r" : ""}${(after ?? before).id}`).join(),
      ),
  };
}
