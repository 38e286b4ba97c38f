import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { createClient, readAnswer, routerRoutes } from "./browser.ts";

function loadedBy(file) {
  const imports = readFileSync(file, "utf8").matchAll(/^(?:import|export) (?!type )[^;]*? from "(.+)";$/gm);
  return [...imports].flatMap(([, name]) => (name.startsWith(".") ? [name, ...loadedBy(new URL(name, file))] : name));
}

test("the browser's entry loads only the client and the routes", () => {
  expect(new Set(loadedBy(new URL("browser.ts", import.meta.url)))).toEqual(
    new Set(["./client.ts", "./generated/routes.ts"]),
  );
});

test("a GET's arguments go in its query, and a POST's in its body", async () => {
  const client = createClient(routerRoutes, async (call) => call);
  expect(await client.status({ agent: "a/b/c&d", limit: undefined })).toMatchObject({
    method: "GET",
    url: "/admin/status?agent=a%2Fb%2Fc%26d",
  });
  expect(await client.allow({ agent: "a" })).toMatchObject({ url: "/admin/subscribers/allow", body: '{"agent":"a"}' });
});

test.each([
  [409, '{"code":"no_history","message":"None."}', { status: 409, code: "no_history", message: "None." }],
  [200, "<html>", { code: "unreachable" }],
  [502, "null", { code: "unreachable", message: "It answered HTTP 502, and not as expected." }],
])("HTTP %i with %s is a CallError", (status, text, expected) => {
  expect(() => readAnswer({ status, text }, "It")).toThrow(expect.objectContaining(expected));
});
