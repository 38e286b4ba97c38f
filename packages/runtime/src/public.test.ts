import { expect, test } from "vitest";
import * as api from "./public.ts";

test("the runtime's exports change only on purpose", () => {
  expect(Object.keys(api).sort().join(" ")).toBe(
    "CodedError ConfigError PublishError StorageError dapr embedded memory",
  );
});
