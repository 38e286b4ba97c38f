import type { AgentOptions } from "drasi-agent-router/consumer";
import { z } from "zod";

type Parcel = { parcelId: number; depot: string; weightKg: number };
const Parcel: z.ZodType<Parcel> = z.object({ parcelId: z.int(), depot: z.string(), weightKg: z.number() });

/** A wake can run twice, so booking a parcel again must do no harm. */
export type BookVan = (booking: { depot: string; parcelId: number }) => Promise<void>;

/** Books a van for each heavy parcel that is late. Run it with `createAgent({ ...vanBooker(bookVan), routerId, backend })`. */
export function vanBooker(bookVan: BookVan): Omit<AgentOptions<{ "late-parcels": Parcel }>, "routerId" | "backend"> {
  return {
    subscriber: { namespace: "local", app_id: "depot", agent_name: "VanBooker" },
    subscriptions: {
      "late-parcels": {
        operations: ["i", "u"],
        key: ["parcelId"],
        where: "after.weightKg > 20",
        schema: Parcel,
        async onWake({ changes }) {
          for (const { after } of changes) {
            if (after) await bookVan({ depot: after.depot, parcelId: after.parcelId });
          }
        },
      },
    },
  };
}
