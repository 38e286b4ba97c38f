import { expect, test, vi } from "vitest";
import { GiveUp, isGiveUp, isRetryAfter, RetryAfter } from "./verdicts.ts";

const verdictsOf = (error) => [isGiveUp(error) && "GiveUp", isRetryAfter(error) && "RetryAfter"].filter(Boolean);

/** As the first release made them. */
const unbranded = {
  giveUp: (reason) => Object.assign(new Error("The wake gave up."), { name: "GiveUp", reason }),
  retryAfter: (delayMs) =>
    Object.assign(new Error("The wake asked to be run again later."), { name: "RetryAfter", delayMs }),
};

test("those of a second copy of the package are known, and so are their subclasses", async () => {
  vi.resetModules();
  const copy = await import("./verdicts.ts");
  class Declined extends copy.GiveUp {
    name = "Declined";
  }
  const reworded = Object.assign(new copy.RetryAfter(5), { message: "The model is busy." });
  expect(new copy.GiveUp("no")).not.toBeInstanceOf(GiveUp);
  expect([new copy.GiveUp("no"), new Declined("no"), new copy.RetryAfter(5), reworded].map(verdictsOf)).toEqual([
    ["GiveUp"],
    ["GiveUp"],
    ["RetryAfter"],
    ["RetryAfter"],
  ]);
});

test("those of the first release, which have no brand, are known", () => {
  expect([unbranded.giveUp("no"), unbranded.retryAfter(0)].map(verdictsOf)).toEqual([["GiveUp"], ["RetryAfter"]]);
});

test("one that JavaScript made with an argument of the wrong type still counts", () => {
  expect([new GiveUp(), new GiveUp(new Error("no")), new RetryAfter("5"), new RetryAfter()].map(verdictsOf)).toEqual([
    ["GiveUp"],
    ["GiveUp"],
    ["RetryAfter"],
    ["RetryAfter"],
  ]);
});

test("nothing else is one: not a namesake, a bad field, or a value that cannot be read", () => {
  const { proxy, revoke } = Proxy.revocable({}, {});
  revoke();
  const others = [
    Object.assign(new Error("Gave up."), { name: "GiveUp", reason: "no" }),
    Object.assign(new Error("Later."), { name: "RetryAfter", delayMs: 5 }),
    ...[undefined, {}, 5].map(unbranded.giveUp),
    ...["5", -1, Number.NaN, Infinity].map(unbranded.retryAfter),
    Object.assign(new RetryAfter(5), { delayMs: "soon" }),
    Object.assign(new GiveUp("no"), { reason: null }),
    proxy,
    null,
    undefined,
    "GiveUp",
  ];
  expect(others.flatMap(verdictsOf)).toEqual([]);
});
