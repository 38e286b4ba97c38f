import { type Backend, describeError, PublishError, randomToken, type StateStore } from "@drasi-agent-router/runtime";
import { type Finding, failed, ok, unknown } from "./finding.ts";

/** One topic for every run, and no inbox's, so that a canary wakes nobody and adds no topic after the first. */
const canaryTopic = "drasi-doctor-canary";
const canaryTimeoutMs = 5_000;

/** Tries the writes that rules and outboxes rely on, under a key of its own that it then deletes. */
export async function probeEtags({ state, random }: Pick<Backend, "state" | "random">): Promise<Finding> {
  const key = `drasi-agent-router:doctor:${randomToken(random)}`;
  try {
    const fault = await etagFault(state, key);
    if (fault === undefined) return ok("etags", "The state store takes a current write, and refuses a stale one.");
    return failed("etags", `The state store ${fault}.`, "Use a store with ETags and first-write, such as Redis.");
  } catch (error) {
    const fix = "Check the store's address and password, and that it has ETags. The sidecar's log has the cause.";
    return failed("etags", describeError(error), fix);
  } finally {
    await state.delete(key).catch(() => {});
  }
}

async function etagFault(state: StateStore, key: string): Promise<string | undefined> {
  await state.put(key, "first", undefined);
  const first = await state.get(key);
  if (first?.value !== "first") return "did not give back what was written";
  await state.put(key, "second", first.version);
  // A refusal looks like an outage, so only a read shows what became of these.
  await state.put(key, "stale", first.version).catch(() => {});
  if ((await state.get(key))?.value !== "second") return "took a write with a stale ETag";
  await state.put(key, "again", undefined).catch(() => {});
  return (await state.get(key))?.value === "second" ? undefined : "let a create replace an existing key";
}

export async function sendCanary({ publisher, brokerName }: Backend, routerId: string): Promise<Finding> {
  const canary = JSON.stringify({ specversion: "1.0", id: "canary", source: routerId, type: "drasi.doctor.canary" });
  try {
    await publisher.publish(canaryTopic, canary, { timeoutMs: canaryTimeoutMs });
    return ok("canary", `The broker ${brokerName} took a message on ${canaryTopic}.`);
  } catch (error) {
    const fix = `Check that the broker is up, and that its permissions and the component's publishingScopes and allowedTopics let the router publish to ${canaryTopic} and every inbox. The sidecar's log has the cause.`;
    const isRefusal = error instanceof PublishError && error.code !== "unreachable";
    return isRefusal
      ? failed("canary", error.message, fix)
      : unknown("canary", describeError(error), "Run doctor again.");
  }
}
