import type { Backend, Subscription } from "@drasi-agent-router/runtime";

/** Knows which deliveries agents have answered for good, and so which the broker still holds. */
export class Receipts {
  readonly #byInbox = new Map<string, Set<string>>();

  /** Call before the agent is created on the backend. */
  watch(backend: Backend): Backend {
    const register = backend.register.bind(backend);
    backend.register = (spec) => {
      // An agent's other topic takes its inbox's dead letters, which are the same bytes.
      const inbox = spec.subscriptions.find(({ deadLetterTopic }) => deadLetterTopic)?.topic ?? "";
      const answered = this.#byInbox.get(inbox) ?? new Set();
      this.#byInbox.set(inbox, answered);
      const noting = (subscription: Subscription): Subscription => ({
        ...subscription,
        async handle(message) {
          const disposition = await subscription.handle(message);
          if (disposition !== "retry") answered.add(message.body.toString());
          return disposition;
        },
      });
      return register({ ...spec, subscriptions: spec.subscriptions.map(noting) });
    };
    return backend;
  }

  count(inbox: string): number {
    return this.#byInbox.get(inbox)?.size ?? 0;
  }
}
