import fc from "fast-check";
import { expect, test } from "vitest";
import { hrefOf, routeOf } from "./route.ts";

test("a row's link leads back to that row, whatever its names hold", () => {
  const text = fc.string({ unit: "grapheme", minLength: 1 });
  const roundTrip = fc.property(text, fc.dictionary(text, text, { minKeys: 1 }), (query, key) => {
    const route = { screen: "row", query, key } as const;
    expect(routeOf(new URL(hrefOf(route), "http://localhost/").hash)).toEqual(route);
  });
  fc.assert(roundTrip, { seed: 1 });
});

test.each([
  ["#/", { screen: "overview" }],
  ["#/agent?agent=local/shop/Support", { screen: "agent", agent: "local/shop/Support" }],
  ["#/row?query=orders&key.id=7", { screen: "row", query: "orders", key: { id: "7" } }],
  ["#/what-if?query=orders&edits.where=", { screen: "what-if", query: "orders", edits: { where: "" } }],
] as const)("%s", (hash, route) => {
  expect([routeOf(hash), hrefOf(route)]).toEqual([route, hash]);
});

test.each(["#/nowhere", "#/agent", "#/query?query=", "#%"])("%s is not found", (hash) => {
  expect(routeOf(hash)).toEqual({ screen: "not-found" });
});
