import { expect, test } from "vitest";
import { momentsOf } from "./moments.ts";

test("each step joins its own change, though an ID is used twice, clocks differ or the router has forgotten", () => {
  const event = (event_id, at) => ({ event_id, at });
  const moments = momentsOf({
    changes: [event("e1", 10), event("e2", 20), event("e1", 30)],
    agents: [
      { agent: "A", steps: [event("e0", 1), event("e1", 11), event("e2", 19), event("e1", 31)] },
      { agent: "B", steps: [event("e0", 2), event("e1", 32)] },
    ],
  });
  const told = moments.map(({ eventId, source, steps }) => [
    eventId,
    source?.at,
    steps.map(({ agent, at }) => agent + at),
  ]);
  expect(told).toEqual([
    ["e1", 30, ["A31", "B32"]],
    ["e2", 20, ["A19"]],
    ["e1", 10, ["A11"]],
    ["e0", undefined, ["A1", "B2"]],
  ]);
});
