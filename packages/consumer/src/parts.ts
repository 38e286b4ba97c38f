import type { Alarm, DeadLetters } from "@drasi-agent-router/runtime";
import type { AgentContext } from "./context.ts";
import type { IntentStore } from "./subscriptions/intent-store.ts";
import type { Fingerprints } from "./journal/fingerprints.ts";
import type { Journal } from "./journal/journal.ts";
import type { Observer } from "./run/observer.ts";
import type { Policies } from "./subscriptions/policy.ts";
import type { Settings } from "./settings.ts";
import type { Audit } from "./run/audit.ts";
import type { KeyCaps } from "./wakes/key-caps.ts";

/** What one agent is made of. */
export interface AgentParts {
  readonly context: AgentContext;
  readonly settings: Settings;
  readonly intents: IntentStore;
  readonly policies: Policies;
  readonly journal: Journal;
  readonly fingerprints: Fingerprints;
  readonly keyCaps: KeyCaps;
  readonly deadLetters: DeadLetters;
  readonly audit: Audit;
  readonly observer: Observer;
  readonly alarm: Alarm;
}
