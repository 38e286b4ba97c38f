import { expect, test } from "vitest";
import { dapr, embedded } from "./public.ts";

test.each([
  [
    () => dapr({ pubsubName: "a", stateStoreName: "b", port: 0, apptoken: "PRIVATE" }),
    /^dapr has no option "apptoken"(?!.*PRIVATE).*appToken/,
  ],
  [
    () => embedded({ path: "a.db", routerURL: "PRIVATE" }),
    /^embedded has no option "routerURL"(?!.*PRIVATE).*routerUrl/,
  ],
])("a backend refuses a misspelt option (%#)", (create, message) => {
  expect(create).toThrow(expect.objectContaining({ code: "bad_config", message: expect.stringMatching(message) }));
});
