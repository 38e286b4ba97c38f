import { describeError, type Logger, type Publisher } from "@drasi-agent-router/runtime";
import pLimit from "p-limit";
import type { InboxBatch } from "./envelopes.ts";
import { subscriberKey } from "./rules/rule.ts";

export interface HandOff {
  /**
   * Resolves with whether all of a batch is safe elsewhere, so that its event may be acknowledged. Never rejects.
   * Batches for one inbox and query go out in the order of the calls.
   */
  handOn(batch: InboxBatch): Promise<boolean>;
}

const inboxesInFlightMax = 64;
const publishOptions = { timeoutMs: 10_000 };
const messagesPerCallMax = 1_000;
/** At three bytes a character, the most that UTF-8 or escaping makes of one, a call is under a sidecar's 4 MiB. */
const charactersPerCallMax = 1_000_000;

/** Publishes straight to each inbox. One that fails does not keep the others from their deliveries. */
export function directHandOff(publisher: Publisher, log: Logger): HandOff {
  const limit = pLimit(inboxesInFlightMax);
  const latest = new Map<string, Promise<boolean>>();

  async function publish({ inbox, rule, messages }: InboxBatch): Promise<boolean> {
    const fail = (cause: string): false => {
      const fields = { queryId: rule.queryId, subscriber: subscriberKey(rule.subscriber), inbox, cause };
      log.warn(fields, "An inbox did not take its deliveries.");
      return false;
    };
    try {
      for (const call of inCalls(messages())) {
        if (call.length === 1) {
          await publisher.publish(inbox, call[0] as string, publishOptions);
        } else {
          const failed = await publisher.publishAll(inbox, call, publishOptions);
          if (failed.length > 0) return fail(`The broker refused ${failed.length} of ${call.length} messages.`);
        }
      }
      return true;
    } catch (error) {
      return fail(describeError(error));
    }
  }

  return {
    async handOn(batch) {
      const key = batch.inbox + batch.rule.queryId;
      const run = (): Promise<boolean> => limit(publish, batch);
      const sent = latest.get(key)?.then(run) ?? run();
      latest.set(key, sent);
      const isSafe = await sent;
      if (latest.get(key) === sent) latest.delete(key);
      return isSafe;
    },
  };
}

function* inCalls(messages: Iterable<string>): Generator<string[]> {
  let call: string[] = [];
  let characters = 0;
  for (const message of messages) {
    if (call.length === messagesPerCallMax || (call.length > 0 && characters + message.length > charactersPerCallMax)) {
      yield call;
      call = [];
      characters = 0;
    }
    call.push(message);
    characters += message.length;
  }
  yield call;
}
