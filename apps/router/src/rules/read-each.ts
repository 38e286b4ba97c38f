import pLimit from "p-limit";

const readsInFlightMax = 32;

/** Begins no further read once one has failed. */
export async function readEach<Item>(items: readonly Item[], read: (item: Item) => Promise<void>): Promise<void> {
  const limit = pLimit(readsInFlightMax);
  try {
    await limit.map(items, read);
  } finally {
    limit.clearQueue();
  }
}
