import { describeError, PublishError, type Publisher, type PublishOptions } from "@drasi-agent-router/runtime";

const messagesPerCallMax = 1_000;
/** At three bytes a character, the most that UTF-8 or escaping makes of one, a call is under a sidecar's 4 MiB. */
export const charactersPerCallMax: number = 1_000_000;

export interface CallFailure {
  /** Of the messages that failed. The others are with the broker. */
  readonly indexes: readonly number[];
  readonly code: PublishError["code"];
  /** Safe to log. */
  readonly cause: string;
}

/** One packed event's deliveries to one inbox, each made only as it is taken. */
export interface Messages {
  readonly count: number;
  at(index: number): string;
}

/** As many messages from that one on as a single call to the broker can carry, and at least one. */
export function callFrom(messages: Messages, from: number): string[] {
  const first = messages.at(from);
  const call = [first];
  const end = Math.min(messages.count, from + messagesPerCallMax);
  for (let index = from + 1, characters = first.length; index < end; index++) {
    const message = messages.at(index);
    characters += message.length;
    if (characters > charactersPerCallMax) break;
    call.push(message);
  }
  return call;
}

export function* inCalls(messages: Messages): Generator<string[]> {
  for (let done = 0; done < messages.count; ) {
    const call = callFrom(messages, done);
    done += call.length;
    yield call;
  }
}

/** Resolves with nothing if the broker has every message. Never rejects. */
export async function publishCall(
  publisher: Publisher,
  inbox: string,
  call: readonly string[],
  options: PublishOptions,
): Promise<CallFailure | undefined> {
  try {
    if (call.length === 1) {
      await publisher.publish(inbox, call[0] as string, options);
      return undefined;
    }
    const indexes = await publisher.publishAll(inbox, call, options);
    if (indexes.length === 0) return undefined;
    return { indexes, code: "refused", cause: `The broker refused ${indexes.length} of ${call.length} messages.` };
  } catch (error) {
    const code = error instanceof PublishError ? error.code : "refused";
    return { indexes: Array.from(call.keys()), code, cause: describeError(error) };
  }
}
