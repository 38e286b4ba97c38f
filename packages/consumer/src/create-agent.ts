import {
  agentDeadLetterTopic,
  agentInboxTopic,
  ContractError,
  parse,
  RouterId,
  Subscriber,
} from "@drasi-agent-router/contracts";
import { Alarm, ConfigError, DeadLetters, type Logger, type Tenancy } from "@drasi-agent-router/runtime";
import { pino } from "pino";
import type { z } from "zod";
import type { Agent, AgentOptions, Subscription } from "./agent.ts";
import { type AgentContext, storageKey } from "./context.ts";
import type { Intent } from "./subscriptions/intent.ts";
import { IntentStore } from "./subscriptions/intent-store.ts";
import { takeOverPythonIntents } from "./subscriptions/python-intents.ts";
import { Subscriptions } from "./subscriptions/subscriptions.ts";
import { Admission } from "./journal/admission.ts";
import { Fingerprints } from "./journal/fingerprints.ts";
import { openJournal } from "./journal/journal.ts";
import { Lifecycle } from "./lifecycle.ts";
import { limits } from "./limits.ts";
import { listenerOf } from "./admin/admin-listener.ts";
import { adminRoutes } from "./admin/admin-routes.ts";
import { explain } from "./admin/explain.ts";
import { DeadLetterAdmin } from "./admin/dead-letter-admin.ts";
import { Observer } from "./run/observer.ts";
import { metricSourceOf, setPaused, statusOf } from "./admin/status.ts";
import type { AgentParts } from "./parts.ts";
import { Policies } from "./subscriptions/policy.ts";
import { readSettings } from "./settings.ts";
import type { ToolHost } from "./tools/model-commands.ts";
import { toolsFor } from "./tools/tool-sets.ts";
import { Audit } from "./run/audit.ts";
import { KeyCaps } from "./wakes/key-caps.ts";

/** Registers the agent's inbox with its backend. Nothing is read or written before `start`. */
export function createAgent<Fixed, Defaults>({
  routerId,
  subscriber,
  backend,
  log,
  ...options
}: AgentOptions<Fixed, Defaults>): Agent {
  const settings = readSettings(options);
  const context = contextOf({ routerId, subscriber, backend, log });
  const intents = new IntentStore(context);
  const policies = new Policies(settings, intents);
  const parts: AgentParts = {
    context,
    settings,
    intents,
    policies,
    observer: new Observer(context, settings, policies),
    keyCaps: new KeyCaps(),
    audit: new Audit(context),
    journal: openJournal(context),
    fingerprints: new Fingerprints(context, settings.duplicates),
    deadLetters: new DeadLetters({ storage: backend, key: storageKey(context, "dead"), bounds: settings.deadLetters }),
    alarm: new Alarm(backend.clock),
  };
  parts.intents.onChange(parts.alarm.ring);
  const subscriptions = new Subscriptions(parts);
  const lifecycle = new Lifecycle(parts, subscriptions, register(parts));
  const host = toolHostOf(parts, subscriptions, lifecycle);
  const letters = new DeadLetterAdmin(parts);

  return {
    inbox: context.inbox,
    start: () => lifecycle.start(),
    stop: ({ graceMs = 20_000 } = {}) => lifecycle.stop(graceMs),
    listQueries: host.listQueries,
    subscribe: (queryId, wanted = {}) =>
      lifecycle.whileRunning(async () => subscriptionOf(await subscriptions.subscribe(queryId, wanted))),
    pause: () => setPaused(parts, true),
    resume: () => setPaused(parts, false),
    audit: () => parts.audit.list(),
    unsubscribe: host.unsubscribe,
    listSubscriptions: host.listSubscriptions,
    tools: (toolOptions = {}) => toolsFor(host, toolOptions),
    status: () => statusOf(parts),
    deadLetters: (filter = {}) => letters.list(filter),
    redriveDeadLetters: (chosen) => letters.redrive(chosen),
    discardDeadLetters: (chosen) => letters.discard(chosen),
    explain: (question) => explain(parts, question),
    adminHandler: ({ token } = {}) =>
      listenerOf(adminRoutes({ ...parts, subscriptions, letters, lifecycle }, token), context.log),
  };
}

function toolHostOf({ intents }: AgentParts, subscriptions: Subscriptions, lifecycle: Lifecycle): ToolHost {
  return {
    listQueries: () => lifecycle.whileRunning(() => subscriptions.queries()),
    listSubscriptions: async () => [...(await intents.fresh()).values()].map(subscriptionOf),
    subscribe: (queryId, choice) =>
      lifecycle.whileRunning(async () =>
        subscriptionOf(await subscriptions.subscribe(queryId, choice, { keepsHandling: true })),
      ),
    unsubscribe: (queryId) => lifecycle.whileRunning(() => subscriptions.unsubscribe(queryId)),
    expectUnlocked: (queryId) => lifecycle.whileRunning(() => subscriptions.expectUnlocked(queryId)),
  };
}

function contextOf(
  options: Pick<AgentOptions, "routerId" | "subscriber" | "backend"> & { log: Logger | undefined },
): AgentContext {
  const check = <Value>(name: string, model: z.ZodType<Value>, value: unknown): Value => {
    try {
      return parse(model, value);
    } catch (error) {
      throw error instanceof ContractError ? new ConfigError(`createAgent: ${name}: ${error.message}`) : error;
    }
  };
  const routerId = check("routerId", RouterId, options.routerId);
  const subscriber = check("subscriber", Subscriber, options.subscriber);
  const log = options.log ?? pino({ level: "warn", base: { agent: subscriber.agent_name } }, process.stderr);
  return { routerId, subscriber, inbox: agentInboxTopic(routerId, subscriber), backend: options.backend, log };
}

function register(parts: AgentParts): Tenancy {
  const { context, settings, intents, journal, alarm } = parts;
  // What lands behind the largest window can alter no plan, and making one costs more than admitting it.
  const onAppended = (): void => (journal.latest.items <= limits.windowItemsMax ? alarm.ring() : undefined);
  const admission = new Admission({ ...parts, bounds: settings.journal, onAppended });
  const deadLetterTopic = agentDeadLetterTopic(context.routerId, context.subscriber);
  const on = (topic: string) => ({ topic, route: `/_drasi/inbox/${topic}`, bodyBytesMax: limits.deliveryBytesMax });
  return context.backend.register({
    subscriptions: [
      { ...on(context.inbox), deadLetterTopic, handle: (message) => admission.fromInbox(message) },
      { ...on(deadLetterTopic), handle: (message) => admission.fromDeadLetterTopic(message) },
    ],
    metrics: metricSourceOf(parts),
    // Failing the health check is the only way to have a sidecar hold deliveries back, so it is done with room to spare.
    isHealthy: () =>
      journal.latest.items < settings.journal.itemsMax * 0.9 && journal.latest.bytes < settings.journal.bytesMax * 0.9,
    async prepare() {
      await takeOverPythonIntents(context, intents);
      await Promise.all([intents.fresh(), journal.refresh()]);
      await parts.observer.record.open();
    },
  });
}

function subscriptionOf({
  queryId,
  operations,
  instructions,
  status,
  isFixed,
  expiresAt,
  handling,
}: Intent): Subscription {
  const ends = expiresAt === null ? {} : { expiresAt };
  return structuredClone({ ...handling, queryId, operations, instructions, status, fixed: isFixed, ...ends });
}
