import { interleave, repeatFor } from "../measure/rounds.ts";
import { median } from "../measure/statistics.ts";
import { ceiling, type Load, type Way } from "./ceiling.ts";

const callBytesMax = 3_000_000;
const trialMessagesMax = 1_000;
const trialMs = 60;

export function describeWay({ transport, inFlight, messagesPerCall }: Way): string {
  return `${transport}, ${inFlight} at once${messagesPerCall > 1 ? `, bulk of ${messagesPerCall}` : ""}`;
}

/** Tries each way on this machine, then the best five again. `tidy` runs after every trial. */
export async function fastestWay(load: Load, tidy: () => Promise<unknown>): Promise<Way> {
  const inboxes = load.inboxes.map(({ topic, messages }) => ({ topic, messages: messages.slice(0, trialMessagesMax) }));
  async function rank(ways: readonly Way[], rounds: number): Promise<Way[]> {
    const trial = (way: Way) => async (): Promise<number> => {
      const sender = ceiling({ ...load, inboxes }, way);
      const timesMs = await repeatFor(trialMs, sender.send).finally(() => sender.close());
      await tidy();
      return median(timesMs);
    };
    const results = await interleave(rounds, Object.fromEntries(ways.map((way) => [describeWay(way), trial(way)])));
    const time = (way: Way): number => median(results[describeWay(way)] ?? []);
    return ways.toSorted((a, b) => time(a) - time(b));
  }
  const finalists = (await rank(waysFor(inboxes), 1)).slice(0, 5);
  return (await rank(finalists, 9))[0] as Way;
}

function waysFor(inboxes: Load["inboxes"]): Way[] {
  const messages = inboxes[0]?.messages ?? [];
  const most = Math.min(messages.length, Math.floor(callBytesMax / (messages[0]?.length ?? 1)));
  // Of many small messages, single publishes are several times slower than any bulk.
  return [...new Set([most, most > 100 ? 100 : 1])].flatMap((messagesPerCall) => {
    const calls = inboxes.length * Math.ceil(messages.length / messagesPerCall);
    const widths = (messagesPerCall === 1 ? [4, 8, 16, 32, 64] : [2, 4, 8]).map((width) => Math.min(width, calls));
    return [...new Set(widths)].flatMap((inFlight) =>
      (["HTTP", "pipelined", "gRPC"] as const)
        .filter((transport) => transport !== "pipelined" || (messagesPerCall === 1 && calls > inFlight))
        .map((transport) => ({ transport, inFlight, messagesPerCall })),
    );
  });
}
