import { expect, test } from "vitest";
import { afterDoubt, afterRead } from "./freshness.ts";

const at = (status, doubtMs) => (doubtMs === undefined ? { status } : { status, doubtMs });

test.each([
  [at("new"), "doubted", "behind"],
  [at("confirmed"), "doubted", "doubted"],
  [at("doubted", 1), "behind", "behind"],
  [at("behind", 1), "doubted", "behind"],
  [at("behind", 1), "unapplied", "unapplied"],
  [at("unapplied", 1), "behind", "unapplied"],
])("%o with a new doubt, %s, is %s from that moment", (state, doubt, status) => {
  expect(afterDoubt(state, doubt, 5)).toEqual(at(status, 5));
});

test.each([
  [at("new"), { isConfirming: true }, at("confirmed")],
  [at("unapplied", 1), { isConfirming: true }, at("confirmed")],
  [at("confirmed"), { isConfirming: true, fits: false }, at("doubted", 9)],
  [at("behind", 1), { isConfirming: true, isOlder: true }, at("doubted", 1)],
  [at("behind", 1), {}, at("doubted", 1)],
  [at("doubted", 1), { isOlder: true }, at("behind", 1)],
  [at("unapplied", 1), {}, at("unapplied", 1)],
  [at("unapplied", 1), { holdsLatest: true }, at("doubted", 1)],
])("%o after a read with %o is %o", (state, facts, next) => {
  const read = { startedMs: 9, isConfirming: false, isOlder: false, holdsLatest: false, fits: true, ...facts };
  expect(afterRead(state, read)).toEqual(next);
});
