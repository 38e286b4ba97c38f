import { memory } from "@drasi-agent-router/runtime/backends";
import { expect, test } from "vitest";
import { probeEtags } from "./probes.ts";

test.each([
  ["stale ETags", (version) => version !== undefined, "The state store took a write with a stale ETag."],
  ["create-only", (version) => version === undefined, "The state store let a create replace an existing key."],
])("a store that ignores %s is named, and the probe's key is deleted", async (_, ignores, detail) => {
  const { state: real, random } = memory();
  const keys = new Set<string>();
  const state = {
    get: (key) => real.get(key),
    delete: (key) => real.delete(key),
    async put(key, value, version) {
      keys.add(key);
      await real.put(key, value, ignores(version) ? (await real.get(key))?.version : version);
    },
  };
  expect(await probeEtags({ state, random })).toMatchObject({ result: "failed", detail });
  expect(await Promise.all([...keys].map((key) => real.get(key)))).toEqual([undefined]);
});
