export const waitScene = {
  subscriptions: {
    parcels: { key: ["id"], from: "current", stale: "skip", groupBy: ["depot"], perGroup: { costMax: 1 } },
    vans: { key: ["id"], wakes: false },
  },
  spend: { costMax: 10, reserve: { cost: 0.5 } },
  pacing: { batchSize: 1 },
  decisions: false,
};
