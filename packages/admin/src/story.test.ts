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

test("an update that was never asked for hides a dead insert only from a question about the latest change", () => {
  const sides = [side(["a", "published"], ["b", "operation_not_subscribed"]), side(["a", "dead_letter"])];
  const reasonOf = (...given) => joinStories(...given).verdict.reason;
  expect([reasonOf(...sides), reasonOf(...sides, "asked_for")]).toEqual(["operation_not_subscribed", "dead_letter"]);
  expect(reasonOf(side(["b", "operation_not_subscribed"]), side(), "asked_for")).toBe("operation_not_subscribed");
});

test("a copy does not hide what became of the change that the agent asked for", () => {
  const story = joinStories(side(["a", "published"]), side(["a", "filtered"], ["a", "duplicate"]), "asked_for");
  expect(story.verdict.reason).toBe("filtered");
});
