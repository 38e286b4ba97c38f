import { agentInboxTopic, rowEventId } from "@drasi-agent-router/contracts";
import { Child } from "../../tests/support/child.ts";
import { deployed, withShippedSettings } from "../../tests/support/deployed.ts";
import type { Redis } from "../../tests/support/redis.ts";
import { freePort, type Scope } from "../../tests/support/scope.ts";
import { startSidecar } from "../../tests/support/sidecar.ts";
import { bundle } from "../../tests/support/bundle.ts";
import { row } from "../router/events.ts";
import { httpPost, Wire } from "../router/wire.ts";
import { queryId, routerId } from "./bench-router.ts";
import type { ReceiverPlan } from "./receiver.ts";

export interface Receiver {
  readonly process: Child;
  /** Puts new deliveries in the inbox all at once, and resolves when the sidecar has acknowledged the last. */
  deliver(count: number): Promise<void>;
  ask(path: "/admitted" | "/waiting" | "/release" | "/heap", argument?: number): Promise<number>;
}

const sequenceMark = 1_000_000_000;

/** Redis writes the messages itself, so that no sender competes with the receiver for the machine. */
const addDeliveries = `for sequence = tonumber(ARGV[2]), tonumber(ARGV[3]) do
  redis.call("XADD", KEYS[1], "*", "data", (string.gsub(ARGV[1], "${sequenceMark}", string.format("%d", sequence))))
end`;
const dropAcknowledged = `local group = redis.call("XINFO", "GROUPS", KEYS[1])[1]
if group[6] > 0 or group[12] > 0 then return 0 end
redis.call("XTRIM", KEYS[1], "MAXLEN", 0)
return 1`;

/** Gives a function that starts a receiver beside a sidecar of its own, with the shipped settings. */
export async function receivers(
  scope: Scope,
  redis: Redis,
): Promise<(kind: ReceiverPlan["kind"]) => Promise<Receiver>> {
  const program = await bundle(scope, "bench/consumer/receiver.ts");
  // The topic scopes name the example's app, and so bind none of these.
  const pubsub = withShippedSettings("dapr/agent-pubsub.yaml", redis.pubsub("agent-pubsub"));
  const resiliency = deployed("dapr/agent-resiliency.yaml").spec;
  let started = 0;
  return async (kind) => {
    const [port, appId] = [await freePort(), `receiver-${started++}`];
    const components = [pubsub, redis.stateStore("state")];
    const sidecar = await startSidecar(scope, { appId, appPort: port, components, resiliency });
    const subscriber = { namespace: "bench", app_id: appId, agent_name: "Agent" };
    const plan: ReceiverPlan = { kind, subscriber, port, daprPort: sidecar.httpPort };
    const child = new Child(scope, process.execPath, { args: ["--expose-gc", program, JSON.stringify(plan)] });
    const incarnation = (await child.waitForLine(/^ready /)).slice("ready ".length);
    await sidecar.ready();
    const inbox = agentInboxTopic(routerId, subscriber);
    const template = deliveryTemplate(inbox, incarnation);
    let sent = 0;
    async function ask(path: string, argument = 0): Promise<number> {
      const wire = new Wire(port);
      return Number(await wire.send(httpPost(path, `${argument}`)).finally(() => wire.close()));
    }
    return {
      process: child,
      ask,
      async deliver(count) {
        const range = [sent + 1, (sent += count)].map((each) => `${sequenceMark + each}`);
        await redis.command("EVAL", addDeliveries, "1", inbox, template, ...range);
        while ((await redis.command("EVAL", dropAcknowledged, "1", inbox)) === 0) {
          await new Promise((resolve) => setTimeout(resolve, 10));
        }
        const admitted = await ask("/admitted");
        if (admitted !== sent)
          throw new Error(`${sent} were sent and ${admitted} stored.\n${child.output.slice(-2000)}`);
      },
    };
  };
}

function deliveryTemplate(topic: string, subscriptionIncarnation: string): string {
  const payload = { source: { queryId, ts_ms: Date.now() }, after: "ROW" };
  const event = { op: "i", seq: sequenceMark, ts_ms: Date.now(), payload };
  const eventId = rowEventId(queryId, sequenceMark, "i", 0);
  return JSON.stringify({
    specversion: "1.0",
    id: `${topic}-${sequenceMark}`,
    source: `/drasi-agent-router/${routerId}`,
    type: "com.dapr.event.sent",
    datacontenttype: "application/json",
    topic,
    pubsubname: "agent-pubsub",
    data: { schemaVersion: 1, routerId, subscriptionIncarnation, eventId, event },
  }).replace('"ROW"', `{"benchKey":${sequenceMark},${row(0).slice(1)}`);
}
