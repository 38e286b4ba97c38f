import { expect, test } from "vitest";
import { historySettingsOf, readHistoryDefault } from "./settings.ts";

const [day, mebibyte] = [86_400_000, 2 ** 20];

test.each([
  ["7d", 7 * day, 256 * mebibyte],
  [" 1 Week ", 7 * day, 256 * mebibyte],
  [{ keep: "1d12h", bytes: "64MiB" }, 1.5 * day, 64 * mebibyte],
  [{ Keep: "1D", BYTES: "1.5 gb" }, day, 1.5e9],
  [{ keep: "1m", bytes: 65_536 }, 60_000, 65_536],
])("%j is read", (setting, keepMs, bytesMax) => {
  expect(readHistoryDefault(setting)).toEqual({ keepMs, bytesMax });
});

test.each([undefined, false, "off", "False", "no"])("%j is no history", (setting) => {
  expect(historySettingsOf(setting)).toBeUndefined();
});

test.each([
  [true, "such as 7d"],
  [7, "such as 7d"],
  [null, "such as 7d"],
  [["7d"], "such as 7d"],
  [{ bytes: "1GB" }, "such as 7d"],
  ["1s", "from 1m"],
  [{ keep: "1d", size: "1GB" }, "only keep and bytes"],
  [{ keep: "1d", bytes: 64 }, "from 64KiB"],
  [{ keep: "1d", bytes: "lots" }, "from 64KiB"],
])("%j is refused", (setting, advice) => {
  expect(() => readHistoryDefault(setting)).toThrow(advice);
});
