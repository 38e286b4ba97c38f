// The program that takes an inbox's deliveries: our agent, or the baseline that only saves each.
import { createAgent } from "@drasi-agent-router/consumer";
import { agentInboxTopic, type Subscriber } from "@drasi-agent-router/contracts";
import { jsonResponse, type Route } from "@drasi-agent-router/runtime";
import { dapr } from "@drasi-agent-router/runtime/backends";
import { liveBytes } from "../measure/usage.ts";
import { queryId, routerId, startBenchRouter } from "./bench-router.ts";

export interface ReceiverPlan {
  /**
   * A `held` agent's handler returns only as `/release` allows, which keeps its backlog at a chosen length.
   * `observed` and `unobserved` have a key, and differ in whether the decision record and metrics are on.
   */
  readonly kind: "saver" | "paused" | "waking" | "held" | "observed" | "unobserved";
  readonly subscriber: Subscriber;
  readonly port: number;
  readonly daprPort: number;
}

const { kind, subscriber, ...ports } = JSON.parse(process.argv[2] ?? "") as ReceiverPlan;
const backend = dapr({ pubsubName: "agent-pubsub", stateStoreName: "state", ...ports });

async function startSaver(): Promise<string> {
  const topic = agentInboxTopic(routerId, subscriber);
  let saved = 0;
  async function handle({ body }: { body: Buffer }): Promise<"accept"> {
    await backend.state.put(`delivery-${saved++}`, body.toString(), undefined);
    return "accept";
  }
  const subscriptions = [{ topic, route: "/inbox", bodyBytesMax: Number.MAX_SAFE_INTEGER, isBatchable: true, handle }];
  await backend.register({ subscriptions, routes: [route("/admitted", async () => saved)] }).start();
  return "none";
}

/** Resolves with the subscription's incarnation. */
async function startAgent(): Promise<string> {
  const router = await startBenchRouter();
  let allowed = kind === "held" ? 0 : Number.POSITIVE_INFINITY;
  let onAllowed = (): void => {};
  let onSpent = (): void => {};
  let released = Promise.resolve();
  const agent = createAgent({
    routerId,
    subscriber,
    backend: { ...backend, callRouter: router.callRouter },
    pacing: { wakesMax: Number.MAX_SAFE_INTEGER },
    decisions: kind !== "unobserved",
    metrics: kind !== "unobserved",
    async onWake({ changes }) {
      while (allowed <= 0) await released;
      if ((allowed -= changes.length) <= 0) hold();
    },
  });
  function hold(): void {
    released = new Promise((resolve) => (onAllowed = resolve));
    onSpent();
  }
  hold();
  const routes = [
    route("/admitted", async () => (await agent.status()).admitted),
    route("/waiting", async () => (await agent.status()).waiting),
    route("/release", (count) => {
      allowed += count;
      onAllowed();
      return new Promise((resolve) => (onSpent = () => resolve(count)));
    }),
    route("/heap", async () => liveBytes()),
  ];
  const controls = backend.register({ subscriptions: [], routes });
  await Promise.all([agent.start(), controls.start()]);
  await agent.subscribe(queryId, kind === "observed" || kind === "unobserved" ? { key: ["benchKey"] } : {});
  if (kind === "paused") await agent.pause();
  return router.incarnation();
}

function route(path: string, answer: (argument: number) => Promise<number>): Route {
  return { method: "POST", path, handle: async ({ body }) => jsonResponse(200, await answer(Number(body.toString()))) };
}

console.log(`ready ${await (kind === "saver" ? startSaver() : startAgent())}`);
