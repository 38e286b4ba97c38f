import {
  Alarm,
  type Clock,
  DeadLetters,
  type Logger,
  type NewDeadLetter,
  silentLogger,
} from "@drasi-agent-router/runtime";
import { memory } from "@drasi-agent-router/runtime/testing";
import { type AgentContext, contextOf, storageKey } from "../context.ts";
import { Audit } from "../run/audit.ts";
import { LaneReporter } from "../run/lane-reporter.ts";
import { LeaseSession, type SessionOptions } from "../run/lease-session.ts";
import { Observer } from "../run/observer.ts";
import { Screener } from "../run/screener.ts";
import { KeyCaps } from "../schedule/key-caps.ts";
import type { Completion } from "../schedule/lane.ts";
import { readSettings, type Settings } from "../settings.ts";
import { desiredOf, type Intent, narrowed } from "../subscriptions/intent.ts";
import { IntentStore, type Intents, putIntent } from "../subscriptions/intent-store.ts";
import { Policies, type Policy } from "../subscriptions/policy.ts";
import type { AgentWakeHandler } from "../wake.ts";
import { MemoryFingerprints } from "./memory-fingerprints.ts";
import { MemoryJournal } from "./memory-journal.ts";
import { incarnation } from "./past-event.ts";
import { durationMsMax, type Scenario } from "./request.ts";

export interface HolderTerms {
  readonly queryId: string;
  readonly scenario: Scenario;
  readonly clock: Clock;
  readonly onWake: AgentWakeHandler;
  readonly onCompleted: (completion: Completion) => void;
  /** Gets the warnings of options that do not fit the rows. */
  readonly screenerLog: Logger;
}

/** The parts that run an agent's wakes, with one active subscription and no router, broker or other replica. */
export interface SimulatedHolder {
  readonly journal: MemoryJournal;
  readonly settings: Settings;
  readonly intent: Intent;
  readonly policy: Policy;
  /** Call after adding to the journal. */
  ring(): void;
  /** Works for as long as the clock is stepped. It settles only by a fault. */
  run(): Promise<never>;
}

export async function simulatedHolder(terms: HolderTerms): Promise<SimulatedHolder> {
  const { queryId, scenario, clock, onWake, onCompleted, screenerLog } = terms;
  const context = contextOf({
    routerId: "forecast/router",
    subscriber: { namespace: "forecast", app_id: "forecast", agent_name: "Forecast" },
    backend: { ...memory(), clock },
    log: silentLogger,
  });
  // No wake times out, and the lease is too long to be watched.
  const fixed = { timeoutMs: 2 * durationMsMax, leaseMs: 10 * durationMsMax, decisions: false, metrics: false };
  const settings: Settings = {
    ...readSettings({ ...fixed, onWake, pacing: scenario.pacing }),
    spend: scenario.spend,
    subscriptions: new Map([[queryId, scenario.subscription]]),
  };
  const [intents, intent] = [new OwnIntents(context), intentOf(terms, settings)];
  await intents.update((draft) => putIntent(draft, intent));
  const policies = new Policies(settings, intents);
  // This may load a module from disk, which must not happen while the clock runs.
  const policy = (await policies.of(intents.latest)).get(queryId) as Policy;
  const [journal, alarm] = [new MemoryJournal(clock), new Alarm(clock)];
  const options: SessionOptions = {
    context,
    settings,
    journal,
    intents,
    policies,
    alarm,
    isAlone: true,
    fingerprints: new MemoryFingerprints(context, settings.duplicates),
    keyCaps: new KeyCaps(),
    screener: new Screener(screenerLog),
    reporter: new LaneReporter(silentLogger, settings.retry),
    observer: Object.assign(new Observer(context, settings, policies), { completed: onCompleted }),
    audit: new UnstoredAudit(context),
    deadLetters: new UnstoredDeadLetters(context, settings),
  };
  return { journal, settings, intent, policy, ring: alarm.ring, run: () => hold(journal, options) };
}

/** As `Runner` does, it takes the lease while there is work, and rests without it. */
async function hold(journal: MemoryJournal, options: SessionOptions): Promise<never> {
  const never = new AbortController().signal;
  const stopping = { noNewWakes: never, interrupt: never, abandon: never };
  const backOff = (error: unknown): Promise<void> => Promise.reject(error);
  for (;;) {
    const start = { lease: await journal.takeLease(), stopping, upSinceMs: 0, backOff };
    const restMs = journal.snapshot.entries > 0 ? await new LeaseSession(options, start).run() : Infinity;
    if (restMs > 0) await options.alarm.wait(restMs);
  }
}

function intentOf({ queryId, scenario }: HolderTerms, agent: Settings): Intent {
  const desired = desiredOf(queryId, scenario.subscription, { isFixed: true, agent });
  return {
    ...narrowed(desired, { where: scenario.modelWhere }),
    startsFromCurrent: false,
    incarnation,
    status: "active",
    query: { query_id: queryId, title: queryId, description: queryId },
    lastOutcome: null,
  };
}

/** No other replica can change them, so they are never read again. */
class OwnIntents extends IntentStore {
  override async fresh(): Promise<Intents> {
    return this.latest;
  }
}

class UnstoredAudit extends Audit {
  override async record(): Promise<void> {}
}

class UnstoredDeadLetters extends DeadLetters {
  constructor(context: AgentContext, settings: Settings) {
    super({ storage: context.backend, key: storageKey(context, "dead"), bounds: settings.deadLetters });
  }

  override async record(): Promise<NewDeadLetter[]> {
    return [];
  }
}
