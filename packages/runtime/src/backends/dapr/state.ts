import { describeError, StorageError } from "../../errors.ts";
import type { StateStore, StoredValue } from "../../ports/state.ts";
import { bodyOf, describeAnswer, type SidecarAnswer, type SidecarConnections, type SidecarRequest } from "./sidecar.ts";

const stateTimeoutMs = 10_000;

// On Redis, a create-only write fails on an existing key only if that key was also written with `first-write`.
const options = { concurrency: "first-write", consistency: "strong" };

const jsonForGoEscape: Readonly<Record<string, string>> = { "\\a": "\\u0007", "\\v": "\\u000b", "\\x": "\\u00" };

export class DaprState implements StateStore {
  readonly #sidecar: SidecarConnections;
  readonly #name: string;
  readonly #path: string;

  constructor(sidecar: SidecarConnections, storeName: string) {
    this.#sidecar = sidecar;
    this.#name = JSON.stringify(storeName);
    this.#path = `/v1.0/state/${encodeURIComponent(storeName)}`;
  }

  async get(key: string, metadata: Readonly<Record<string, string>> = {}): Promise<StoredValue | undefined> {
    const parameters = Object.entries(metadata).map(
      ([name, value]) => `&metadata.${name}=${encodeURIComponent(value)}`,
    );
    const answer = await this.#send({ method: "GET", path: this.#pathOf(key) + parameters.join("") });
    if (answer.status === 204) return undefined;
    const { rawHeaders } = answer;
    const at = rawHeaders.findIndex((name, index) => index % 2 === 0 && name.toString().toLowerCase() === "etag");
    const version = at < 0 ? undefined : rawHeaders[at + 1]?.toString();
    if (!version)
      throw new StorageError("unavailable", `The state store ${this.#name} gives no ETags. Use one that does.`);
    return { value: unquoted(bodyOf(answer)), version };
  }

  async put(key: string, value: string, etag: string | undefined): Promise<void> {
    await this.#send({ method: "POST", path: this.#path, body: JSON.stringify([{ key, value, etag, options }]) });
  }

  async delete(key: string): Promise<void> {
    await this.#send({ method: "DELETE", path: this.#pathOf(key) });
  }

  #pathOf(key: string): string {
    return `${this.#path}/${encodeURIComponent(key)}?consistency=strong`;
  }

  async #send(request: SidecarRequest): Promise<SidecarAnswer> {
    const answer = await this.#sidecar.send(request, stateTimeoutMs).catch((error: unknown) => {
      throw new StorageError("unavailable", describeError(error));
    });
    if (answer.status === 200 || answer.status === 204) return answer;
    throw new StorageError("unavailable", `The state store ${this.#name} failed (${describeAnswer(answer)}).`);
  }
}

/** Our values are JSON strings. Anything else, damaged text included, is passed on for its reader to judge. */
function unquoted(text: string): string {
  if (!text.startsWith('"')) return text;
  try {
    return JSON.parse(text) as string;
  } catch {
    return goUnquoted(text) ?? text;
  }
}

/** MongoDB's component quotes a string as Go does, with escapes for control characters that JSON lacks. */
function goUnquoted(text: string): string | undefined {
  const asJson = text.replace(/\\./g, (escape) => jsonForGoEscape[escape] ?? escape);
  try {
    return JSON.parse(asJson) as string;
  } catch {
    return undefined;
  }
}
