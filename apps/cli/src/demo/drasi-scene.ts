import { readFileSync } from "node:fs";
import { resultsTopic, wrapPackedEvent } from "@drasi-agent-router/reaction";
import type { Backend } from "@drasi-agent-router/runtime";
import { samplePath } from "../samples.ts";
import { print } from "../terminal.ts";
import { type StartAgent, untilHandled } from "./demo-agent.ts";

interface SampleEvent {
  readonly queryId: string;
  readonly sequence: number;
  readonly addedResults?: unknown[];
  readonly updatedResults?: unknown[];
  readonly deletedResults?: unknown[];
}

const queryId = "late-parcels";

/** Publishes the sample events as Drasi would, and shows which of two agents each one wakes. */
export async function showDrasiEvents(publisher: Backend["publisher"], startAgent: StartAgent): Promise<void> {
  const agents = [
    await startAgent({ name: "Dispatcher", queryId, operations: ["i", "u"], instructions: "Tell the depot." }),
    await startAgent({
      name: "Support",
      queryId,
      operations: ["d"],
      instructions: "Tell the customer that it is no longer late.",
    }),
  ];
  let changeCount = 0;
  for (const json of readFileSync(samplePath("drasi-events.jsonl"), "utf8").trim().split("\n")) {
    const { addedResults = [], updatedResults = [], deletedResults = [], ...event }: SampleEvent = JSON.parse(json);
    const rows = addedResults.length + updatedResults.length + deletedResults.length;
    if (event.queryId !== queryId || rows === 0) continue;
    print("");
    print(`Drasi publishes an event of ${queryId}, with ${rows} changed ${rows === 1 ? "row" : "rows"}.`);
    const message = wrapPackedEvent({ id: `demo-${event.sequence}`, queryId, json });
    await publisher.publish(resultsTopic(queryId), message, { timeoutMs: 5_000 });
    // Each operation has one subscriber.
    await untilHandled(agents, (changeCount += rows));
  }
}
