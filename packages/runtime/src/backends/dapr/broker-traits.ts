import { z } from "zod";
import { jsonOf, type SidecarConnections } from "./sidecar.ts";

/** How a kind of broker differs, as far as publishing to it goes. */
export interface BrokerTraits {
  /** The largest message that it takes unless it was set up otherwise. */
  readonly messageBytesMax?: number;
  /** It refuses a bulk call that is larger, counting its own envelopes. */
  readonly bulkBytesMax?: number;
  /** In a bulk call it reads the partition key from each entry, and not from the call. */
  readonly readsKeyFromEntries?: boolean;
}

const [KiB, MiB] = [1024, 1024 * 1024];
const serviceBus = { messageBytesMax: 256 * KiB, bulkBytesMax: 128 * KiB };

const traitsByComponentType = new Map<string, BrokerTraits>([
  ["pubsub.redis", { messageBytesMax: 512 * MiB }],
  ["pubsub.jetstream", { messageBytesMax: MiB }],
  ["pubsub.kafka", { messageBytesMax: 1_000_000 }],
  ["pubsub.pulsar", { messageBytesMax: 5 * MiB, readsKeyFromEntries: true }],
  ["pubsub.azure.eventhubs", { messageBytesMax: MiB, bulkBytesMax: 1_000_000, readsKeyFromEntries: true }],
  ["pubsub.azure.servicebus", serviceBus],
  ["pubsub.azure.servicebus.topics", serviceBus],
  ["pubsub.azure.servicebus.queues", serviceBus],
]);

const metadataSchema = z.object({ components: z.array(z.object({ name: z.string(), type: z.string() })) });

/** Asks the sidecar which type each of its components has, and keeps the answer. */
export class BrokerTypes {
  readonly #sidecar: SidecarConnections;
  #components: readonly { name: string; type: string }[] | undefined;

  constructor(sidecar: SidecarConnections) {
    this.#sidecar = sidecar;
  }

  /** No traits for another type, or if the sidecar's metadata API is closed to us. Rejects only with a `SidecarError`. */
  async traitsOf(broker: string, timeoutMs: number): Promise<BrokerTraits> {
    if (!this.#components) {
      const answer = await this.#sidecar.send({ method: "GET", path: "/v1.0/metadata" }, timeoutMs);
      // A failure of the sidecar's own may pass, so the next call asks again.
      if (answer.status >= 500) return {};
      this.#components = metadataSchema.safeParse(jsonOf(answer)).data?.components ?? [];
    }
    const component = this.#components.find(({ name, type }) => name === broker && type.startsWith("pubsub."));
    return traitsByComponentType.get(component?.type ?? "") ?? {};
  }
}
