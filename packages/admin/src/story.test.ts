import { expect, test } from "vitest";
import { joinStories } from "./story.ts";

const side = (...changes) => ({
  reason: "never_received",
  changes: changes.map(([event_id, reason], at) => ({ at, event_id, reason })),
});

test.each([
  ["nothing came", side(), side(), [], "router never_received"],
  ["only the router knows", side(["a", "published"]), undefined, ["broker published"], "broker published"],
  ["only the agent answers", undefined, side(["a", "done"]), ["agent done"], "agent done"],
  [
    "an event was sent again",
    side(["a", "deferred"], ["a", "published"]),
    side(["a", "done"]),
    ["router deferred", "agent done"],
    "agent done",
  ],
  [
    "an approval is open behind later changes",
    side(["a", "published"], ["b", "no_rule"]),
    side(["a", "open_approval"]),
    ["agent open_approval", "router no_rule"],
    "agent open_approval",
  ],
  [
    "a replay was cancelled",
    side(["a", "published"]),
    side(["a", "done"], ["a", "replay_cancelled"]),
    ["agent done", "agent replay_cancelled"],
    "agent done",
  ],
])("when %s", (_, router, agent, steps, verdict) => {
  const story = joinStories(router, agent);
  const text = ({ stage, reason }) => `${stage} ${reason}`;
  expect([story.steps.map(text), text(story.verdict)]).toEqual([steps, verdict]);
});
