import { expect, test } from "vitest";
import { visible } from "./visible.ts";

test.each([
  ["refund \u202e001", "refund \\u202e001"],
  ["a\u200bb\u0000", "a\\u200bb\\u0000"],
  ["\u{e0041}", "\\udb40\\udc41"],
  ["Zoë, 東京, שלום 📦\n\tnext", "Zoë, 東京, שלום 📦\n\tnext"],
])("%j is shown as %j", (text, shown) => {
  expect(visible(text)).toBe(shown);
});
