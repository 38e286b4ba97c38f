import { Subscriber } from "@drasi-agent-router/contracts";
import {
  type DocumentFormat,
  describeError,
  holderHasDied,
  newHolderName,
  SharedDocument,
  type Storage,
} from "@drasi-agent-router/runtime";
import { z } from "zod";
import type { AgentContext } from "../context.ts";
import type { Declared } from "../subscriptions/policy.ts";

/** What only an agent's code knows, noted in the store so that the console can show the agent while it is stopped. */
export interface Profile {
  /** Null until the agent has written it. */
  owner: { readonly routerId: string; readonly subscriber: Subscriber } | null;
  /** Those options of `createAgent` that are not code, as of its latest start. */
  options: Record<string, unknown>;
  /** The processes that started the agent, and have not stopped it. Some may have died. */
  processes: string[];
}

type ProfiledSettings = Pick<Declared, "queries" | "spend"> &
  Readonly<Record<"pacing" | "retry" | "timeoutMs" | "journal" | "deadLetters" | "duplicates" | "decisions", unknown>>;

const format: DocumentFormat<Profile> = {
  name: "agent's profile",
  version: 1,
  schema: z.object({
    owner: z.object({ routerId: z.string(), subscriber: Subscriber }).nullable(),
    options: z.record(z.string(), z.unknown()),
    processes: z.array(z.string()),
  }),
};

/** An inbox follows it. No other key begins so, which makes the profiles quick to list. */
export const profilePrefix = "drasi-agent-profile:";

/** A process on another host, as in a container that has since been replaced, is never found to have died. */
const processesMax = 32;

export function profileDocument(storage: Storage, key: string): SharedDocument<Profile> {
  return new SharedDocument({ storage, key, format, initial: () => ({ owner: null, options: {}, processes: [] }) });
}

/** Writes the profile, in a store whose keys can be listed. No wake depends on it, so neither method rejects. */
export class ProfileWriter {
  readonly #context: AgentContext;
  readonly #settings: ProfiledSettings;
  #process: string | undefined;

  constructor(context: AgentContext, settings: ProfiledSettings) {
    this.#context = context;
    this.#settings = settings;
  }

  async noteStart(): Promise<void> {
    const { backend, routerId, subscriber } = this.#context;
    if (!backend.stateIndex) return;
    const name = (this.#process = newHolderName(backend.random));
    await this.#update((draft) => {
      draft.owner = { routerId, subscriber };
      draft.options = optionsOf(this.#settings);
      draft.processes = [...draft.processes.filter((each) => !holderHasDied(each)), name].slice(-processesMax);
    });
  }

  async noteStop(): Promise<void> {
    if (this.#process === undefined) return;
    await this.#update((draft) => {
      draft.processes = draft.processes.filter((each) => each !== this.#process);
    });
  }

  async #update(change: (draft: Profile) => void): Promise<void> {
    const { backend, inbox, log } = this.#context;
    await profileDocument(backend, profilePrefix + inbox)
      .update(change)
      .catch((error: unknown) => {
        log.warn({ error: describeError(error) }, "Could not store the agent's profile, which the console shows.");
      });
  }
}

function optionsOf(settings: ProfiledSettings): Record<string, unknown> {
  const { pacing, retry, spend, timeoutMs, journal, deadLetters, duplicates, decisions } = settings;
  const queries = Object.fromEntries(
    Array.from(settings.queries, ([queryId, { schema: _schema, onWake: _onWake, ...handling }]) => [queryId, handling]),
  );
  return { pacing, retry, spend, timeoutMs, journal, deadLetters, duplicates, decisions, queries };
}
