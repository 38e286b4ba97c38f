import { agentDeadLetterTopic } from "@drasi-agent-router/contracts";
import { Alarm, DeadLetters, type QueueBounds, type Route, type Subscription } from "@drasi-agent-router/runtime";
import { listenerOf } from "./admin/admin-listener.ts";
import { adminRoutes } from "./admin/admin-routes.ts";
import { Approvals } from "./admin/approvals.ts";
import { AgentDeadLetters } from "./admin/agent-dead-letters.ts";
import { explain } from "./admin/explain.ts";
import { JournalSearch } from "./admin/journal-search.ts";
import { metricSourceOf } from "./admin/metric-source.ts";
import { ProfileWriter } from "./admin/profile.ts";
import { RecordView } from "./admin/record-view.ts";
import { type ReplayOptions, Replays } from "./admin/replays.ts";
import { type Overview, overviewOf, statusOf } from "./admin/status.ts";
import type { Agent, AgentOptions } from "./agent.ts";
import { type AgentContext, contextOf, storageKey } from "./context.ts";
import { Admission } from "./journal/admission.ts";
import { Fingerprints } from "./journal/fingerprints.ts";
import type { Journal } from "./journal/journal.ts";
import { QueueJournal } from "./journal/queue-journal.ts";
import { SeenStore } from "./journal/seen-store.ts";
import { Lifecycle } from "./lifecycle.ts";
import { limits } from "./limits.ts";
import { Audit } from "./run/audit.ts";
import { GapMonitor } from "./run/gap-monitor.ts";
import { Observer } from "./run/observer.ts";
import { ReplayLoader } from "./run/replay-loader.ts";
import { RowLoader } from "./run/row-loader.ts";
import { Runner } from "./run/runner.ts";
import { readSettings } from "./settings.ts";
import { currentRows } from "./subscriptions/current-rows.ts";
import { IntentStore } from "./subscriptions/intent-store.ts";
import { Policies } from "./subscriptions/policy.ts";
import { takeOverPythonIntents } from "./subscriptions/python-intents.ts";
import { subscriptionOf } from "./subscriptions/subscription.ts";
import { Subscriptions } from "./subscriptions/subscriptions.ts";
import { toolHostOf } from "./tools/tool-host.ts";
import { toolsFor } from "./tools/tool-sets.ts";

/** Registers the agent's inbox with its backend. Nothing is read or written before `start`. */
export function createAgent<Fixed, Defaults, Ops = unknown, FixedIn = unknown, DefaultsIn = unknown>(
  options: AgentOptions<Fixed, Defaults, Ops, FixedIn, DefaultsIn>,
): Agent {
  return assembleAgent(options, { isDetached: false }).agent;
}

/** A detached agent is opened only for its admin routes, by a process that lacks its code. It is never started. */
export function assembleAgent(
  options: Pick<AgentOptions, "routerId" | "subscriber" | "backend" | "log">,
  { isDetached }: { isDetached: boolean },
): { agent: Agent; adminRoutesFor: (token: string | undefined) => Route[] } {
  const { routerId, subscriber, backend, log, ...rest } = options;
  const settings = { ...readSettings(rest), isDetached };
  const context = contextOf({ routerId, subscriber, backend, log });
  const openJournal = (): Journal => new QueueJournal(context, settings.journal);
  const journal: Journal = new QueueJournal(context, settings.journal, () => {
    replayLoader.noticeJournal();
    search.noticeJournal();
  });
  const [intents, audit] = [new IntentStore(context), new Audit(context)];
  const policies = new Policies(settings, intents);
  const subscriptions = new Subscriptions({ context, intents, policies, settings });
  const deadLetters = new DeadLetters({
    storage: backend,
    key: storageKey(context, "dead"),
    bounds: settings.deadLetters,
  });
  const observer = new Observer(context, settings, policies);
  const { record } = observer;
  const alarm = new Alarm(backend.clock);
  intents.onChange(alarm.ring);

  const seen = new SeenStore(context);
  const isHealthy = (): boolean =>
    hasRoom(journal, settings.journal) && !lifecycle.isReloading && !intents.isRecovering;
  const gapMonitor = new GapMonitor({ context, settings, seen, intents, journal, openJournal, isHealthy });

  const rowLoader = new RowLoader({ context, settings, journal, intents, policies, onAppended: alarm.ring });
  const replaySources = { context, settings, journal, openJournal, intents, policies, seen };
  const replayLoader = new ReplayLoader({ ...replaySources, onNews: alarm.ring });
  const replays = new Replays({ ...replaySources, onNews: () => (alarm.ring(), replayLoader.noticeJournal()) });

  const search = new JournalSearch({ clock: backend.clock, journal, openJournal, record, keys: () => policies.keys() });
  const records = new RecordView(search);
  const statusSources = { context, settings, journal, intents, policies, deadLetters, seen, records };
  const overview = (): Promise<Overview> => overviewOf(statusSources);
  const metrics = metricSourceOf({ context, counters: observer.metrics, journalBounds: settings.journal, overview });
  const admission = new Admission({
    context,
    intents,
    journal,
    deadLetters,
    seen,
    observer,
    onAppended: alarm.ring,
    onArrived: (routedAt) => gapMonitor.arrived(routedAt),
  });
  const registration = backend.register({
    subscriptions: inboxSubscriptions(context, admission),
    metrics,
    isHealthy,
    async prepare() {
      await takeOverPythonIntents(context, intents, settings.pythonKeyPrefix);
      await Promise.all([intents.fresh(), journal.refresh()]);
      await Promise.all([record.open(), seen.open({ hasSubscriptions: intents.latest.size > 0 })]);
    },
  });
  const startRunner = (): Runner =>
    new Runner({
      ...statusSources,
      observer,
      audit,
      alarm,
      loops: [gapMonitor, rowLoader, replayLoader, search],
      fingerprints: new Fingerprints(seen, settings.duplicates),
    });
  const profile = new ProfileWriter(context, settings);
  const lifecycle: Lifecycle = new Lifecycle({
    context,
    registration,
    subscriptions,
    record,
    profile,
    isDetached,
    startRunner,
  });
  const host = toolHostOf({ context, intents, subscriptions, lifecycle });
  const letters = new AgentDeadLetters({ context, deadLetters, intents, journal, onAppended: alarm.ring });
  // If the read fails, the holder finds the decision when it next looks.
  const onDecided = (): Promise<void> => journal.refresh().then(alarm.ring, () => {});
  const approvals = new Approvals({ context, records, intents, audit, onDecided });
  const setPaused = (isPaused: boolean): Promise<void> => journal.setPaused(isPaused).then(alarm.ring);
  const replay = (wanted: ReplayOptions) => lifecycle.whileRunning(() => replays.request(wanted));

  const agent: Agent = {
    inbox: context.inbox,
    start: () => lifecycle.start(),
    stop: ({ graceMs = 20_000 } = {}) => lifecycle.stop(graceMs),
    listQueries: host.listQueries,
    subscribe: (queryId, wanted = {}) =>
      lifecycle.whileRunning(async () => subscriptionOf(await subscriptions.subscribe(queryId, wanted))),
    pause: () => setPaused(true),
    resume: () => setPaused(false),
    audit: () => audit.list(),
    unsubscribe: host.unsubscribe,
    listSubscriptions: host.listSubscriptions,
    async *rows(queryId) {
      yield* await lifecycle.whileRunning(async () => currentRows(context, queryId, policies.keyOf(queryId)));
    },
    resync: (queryId) => lifecycle.whileRunning(() => rowLoader.resync(queryId)),
    replay: replay as Agent["replay"],
    replays: () => replays.list(),
    cancelReplay: (id) => replays.cancel(id),
    approvals: () => approvals.list(),
    decide: (id, decision) => approvals.decide(id, decision),
    tools: (toolOptions = {}) => toolsFor(host, toolOptions),
    status: () => statusOf(statusSources),
    deadLetters: (filter = {}) => letters.list(filter),
    redriveDeadLetters: (chosen) => letters.redrive(chosen),
    discardDeadLetters: (chosen) => letters.discard(chosen),
    explain: (question) => explain({ ...statusSources, record, search }, question),
    adminHandler({ token } = {}) {
      search.keepWarm();
      return listenerOf(adminRoutesFor(token), context.log);
    },
  };

  function adminRoutesFor(token: string | undefined): Route[] {
    const stores = { context, intents, subscriptions, queries: settings.queries, deadLetters: letters.admin, metrics };
    const whileRunning = lifecycle.whileRunning.bind(lifecycle);
    const commands = { explain: agent.explain.bind(agent), resync: agent.resync.bind(agent) };
    const replaying = { request: replay, list: () => replays.list(), cancel: (id: string) => replays.cancel(id) };
    const target = { ...stores, ...commands, replays: replaying, seen, approvals, overview, setPaused, whileRunning };
    return adminRoutes({ ...target, settings, policies, audit, records }, token);
  }

  return { agent, adminRoutesFor };
}

function inboxSubscriptions({ routerId, subscriber, inbox }: AgentContext, admission: Admission): Subscription[] {
  const deadLetterTopic = agentDeadLetterTopic(routerId, subscriber);
  const on = (topic: string) => ({ topic, route: `/_drasi/inbox/${topic}`, bodyBytesMax: limits.deliveryBytesMax });
  return [
    { ...on(inbox), deadLetterTopic, isBatchable: true, handle: (message) => admission.fromInbox(message) },
    { ...on(deadLetterTopic), handle: (message) => admission.fromDeadLetterTopic(message) },
  ];
}

/** Deliveries that are on their way cannot be held back, so health fails with room to spare. */
function hasRoom({ snapshot: { entries, bytes } }: Journal, bounds: QueueBounds): boolean {
  return entries < bounds.itemsMax * 0.9 && bytes < bounds.bytesMax * 0.9;
}
