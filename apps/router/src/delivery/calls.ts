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

/** Cuts one packed event's deliveries to one inbox into what a single call to the broker can carry. */
export function* inCalls(messages: Iterable<string>): Generator<string[]> {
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
  if (call.length > 0) yield call;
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
