import { ConfigError } from "../../errors.ts";
import type { Tenant } from "../../ports/backend.ts";
import { jsonResponse } from "../../ports/http.ts";
import { fixedEndpoint, type Mount } from "../route-table.ts";

/** Tells the sidecar which topics to read, and through which pub/sub component. */
export class SubscriptionList {
  readonly #pubsubName: string;
  readonly #pubsubNameByTopic: ReadonlyMap<string, string>;

  constructor(pubsubName: string, pubsubNameByTopic: Readonly<Record<string, string>> = {}) {
    this.#pubsubName = pubsubName;
    this.#pubsubNameByTopic = new Map(Object.entries(pubsubNameByTopic));
  }

  /** The component named for one of a tenant's topics. It reads the others too, such as the dead-letter topic. */
  ownComponentOf({ subscriptions }: Tenant): string | undefined {
    return subscriptions.map(({ topic }) => this.#pubsubNameByTopic.get(topic)).find((name) => name !== undefined);
  }

  /** A mistyped topic would leave its agent on the shared component without a word. */
  assertTopicsKnown(tenants: readonly Tenant[]): void {
    const known = new Set(tenants.flatMap(({ subscriptions }) => subscriptions.map(({ topic }) => topic)));
    for (const topic of this.#pubsubNameByTopic.keys()) {
      if (known.has(topic)) continue;
      throw new ConfigError(`pubsubNameByTopic names ${JSON.stringify(topic)}, which nothing on this backend reads.`);
    }
  }

  mount(tenants: () => readonly Tenant[]): Mount {
    const endpoint = fixedEndpoint(() =>
      jsonResponse(
        200,
        tenants().flatMap((tenant) => this.#describe(tenant)),
      ),
    );
    return { method: "GET", path: "/dapr/subscribe", isPrefix: false, endpoint, isVacant: () => false };
  }

  #describe(tenant: Tenant): object[] {
    const component = this.ownComponentOf(tenant) ?? this.#pubsubName;
    return tenant.subscriptions.map(({ broker = component, topic, route, deadLetterTopic }) => ({
      pubsubname: broker,
      topic,
      route,
      deadLetterTopic,
    }));
  }
}
