import { randomUUID } from "node:crypto";
import { agentInboxTopic, Subscriber } from "@drasi-agent-router/contracts";
import {
  type Backend,
  CodedError,
  type HttpResponse,
  holderHasDied,
  jsonResponse,
  type StateIndex,
  silentLogger,
  type Registration,
} from "@drasi-agent-router/runtime";
import { type Profile, profileDocument, profilePrefix } from "./admin/profile.ts";
import { nameOf, storageKey } from "./context.ts";
import { assembleAgent } from "./create-agent.ts";

export interface StoredAgent {
  /** `<namespace>/<app-id>/<agent-name>`. */
  readonly name: string;
  /** Unknown for an agent that has no profile. */
  readonly isRunning: boolean | undefined;
  /** Differs whenever its status may. */
  readonly stamp: string;
}

export interface AdminRequest {
  readonly method: string;
  readonly url: string;
  readonly body: string | undefined;
}

type Answerer = (request: AdminRequest) => Promise<HttpResponse>;

interface Known {
  readonly subscriber: Subscriber;
  /** The documents that its status is made from. */
  readonly keys: readonly string[];
  profile: Profile | undefined;
  version: string | undefined;
}

const watchedParts = ["journal", "intents", "dead", "seen", "audit"] as const;
/** Each open agent caches parts of its logs. */
const openMax = 64;

const idle: Registration = { start: async () => {}, subscribe: () => false, stop: async () => {} };

/**
 * One router's agents in a store whose keys can be listed. Each is opened as one more replica that never starts, so its
 * admin routes work whether or not it runs, and no handler is ever called here.
 */
export class StoredAgents {
  readonly #backend: Backend;
  readonly #index: StateIndex;
  readonly #routerId: string;
  readonly #known = new Map<string, Known>();
  /** By key, the version of each profile that has been read. */
  readonly #profileVersions = new Map<string, string>();
  /** The least recently used comes first. */
  readonly #open = new Map<string, Answerer>();

  constructor({ backend, index, routerId }: { backend: Backend; index: StateIndex; routerId: string }) {
    this.#backend = backend;
    this.#index = index;
    this.#routerId = routerId;
  }

  /** Those that have a profile, and those named here or in an earlier call, which may be from before profiles. */
  async list(names: Iterable<string>): Promise<StoredAgent[]> {
    await this.#readProfiles();
    for (const name of names) {
      if (this.#known.has(name)) continue;
      const [namespace, app_id, ...rest] = name.split("/");
      this.#entryOf(Subscriber.parse({ namespace, app_id, agent_name: rest.join("/") }));
    }
    const known = [...this.#known];
    const versions = await this.#index.versions(known.flatMap(([, { keys }]) => keys));
    const isAlive = aliveCheck();
    return known.map(([name, { profile, version }], at) => ({
      name,
      isRunning: profile?.processes.some(isAlive),
      stamp: `${version} ${versions.slice(at * watchedParts.length, (at + 1) * watchedParts.length).join()}`,
    }));
  }

  /** Calls an admin route of an agent that `list` has given. */
  async request(name: string, request: AdminRequest): Promise<HttpResponse> {
    const answer = this.#open.get(name) ?? this.#openAgent(name);
    this.#open.delete(name);
    this.#open.set(name, answer);
    const [oldest] = this.#open.keys();
    if (oldest !== undefined && this.#open.size > openMax) this.#open.delete(oldest);
    return answer(request);
  }

  async #readProfiles(): Promise<void> {
    for (const [key, version] of await this.#index.list(profilePrefix)) {
      if (this.#profileVersions.get(key) === version) continue;
      // One damaged profile must not hide the other agents. Its own is still found by its rules.
      const profile = await profileDocument(this.#backend, key)
        .read()
        .catch(() => undefined);
      if (!profile) continue;
      this.#profileVersions.set(key, version);
      if (profile.owner?.routerId !== this.#routerId) continue;
      Object.assign(this.#entryOf(profile.owner.subscriber), { profile, version });
      this.#open.delete(nameOf(profile.owner));
    }
  }

  #entryOf(subscriber: Subscriber): Known {
    const name = nameOf({ subscriber });
    const inbox = agentInboxTopic(this.#routerId, subscriber);
    const keys = watchedParts.map((part) => storageKey({ inbox }, part));
    const entry = this.#known.get(name) ?? { subscriber, keys, profile: undefined, version: undefined };
    this.#known.set(name, entry);
    return entry;
  }

  #openAgent(name: string): Answerer {
    const known = this.#known.get(name);
    if (!known) throw new CodedError("not_found", "The file holds no such agent.");
    // The agent itself may be registered with this very backend.
    const backend: Backend = Object.create(this.#backend, { register: { value: () => idle } });
    const identity = { routerId: this.#routerId, subscriber: known.subscriber, backend, log: silentLogger };
    const options = { ...known.profile?.options, ...identity, metrics: false, onWake() {} };
    const token = randomUUID();
    const routes = assembleAgent(options, { isDetached: true }).adminRoutesFor(token);
    const headers = { authorization: `Bearer ${token}` };
    return async ({ method, url, body = "" }) => {
      const [path = ""] = url.split("?", 1);
      const route = routes.find((each) => each.path === path && each.method === method);
      if (!route) return jsonResponse(404, { code: "not_found", message: "An agent has no such route." });
      const query = new URLSearchParams(url.slice(path.length));
      return route.handle({ method, url, query, headers, body: Buffer.from(body) });
    };
  }
}

/** Asks the system once for each process, however many agents it runs. */
function aliveCheck(): (holder: string) => boolean {
  const found = new Map<string, boolean>();
  return (holder) => {
    const process = holder.slice(0, holder.lastIndexOf(" "));
    if (!found.has(process)) found.set(process, !holderHasDied(holder));
    return found.get(process) === true;
  };
}
