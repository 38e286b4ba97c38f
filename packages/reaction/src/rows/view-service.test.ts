import { once } from "node:events";
import { createServer } from "node:http";
import { manualClock } from "@drasi-agent-router/runtime/testing";
import { expect, onTestFinished, test } from "vitest";
import { viewService } from "./view-service.ts";

const header = (state: string | null = "running") =>
  `{"header":{"sequence":9007199254740993,"timestamp":1,"state":${JSON.stringify(state)}}}`;
const whole = `[${header()},{"data":{"kg":25.0}},\n{"data":{"kg":25.0}}]`;

async function mock(answer, { container = "c1", bytesMax = 1000 } = {}) {
  const paths = [];
  const server = createServer((request, response) => {
    paths.push(request.url);
    if (request.url.startsWith("/v1/")) response.end(JSON.stringify({ spec: { container } }));
    else if (typeof answer === "string") response.end(answer);
    else answer(response, clock);
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${server.address().port}`;
  const clock = manualClock();
  return {
    paths,
    source: viewService({ apiUrl: `${url}/`, viewUrl: `${url}/{container}` }, { bytesMax, timeoutMs: 500 }, clock),
  };
}

test("finds the container, then reads its view with every digit", async () => {
  const { source, paths } = await mock(whole, { bytesMax: whole.length });
  expect(await source.read("a b")).toEqual({ rows: ['{"kg":25.0}', '{"kg":25.0}'], sequence: "9007199254740993" });
  expect(paths).toEqual(["/v1/continuousQueries/a%20b", "/c1/a%20b"]);
});

test("a header alone is an empty result", async () => {
  expect((await (await mock(`[${header()}]`)).source.read("q")).rows).toEqual([]);
});

test.each([
  ["an error status", (response) => response.writeHead(500).end("[]"), {}, "unavailable", /HTTP 500/],
  ["a redirect", (response) => response.writeHead(302, { location: "/v1/" }).end(), {}, "unavailable", /HTTP 302/],
  [
    "a hang-up",
    (response) => response.write(whole.slice(0, 90), () => response.destroy()),
    {},
    "unavailable",
    /hung up/,
  ],
  ["a stall", (response, clock) => response.write("[", () => clock.advance(500)), {}, "unavailable", /in time/],
  ["a cut-off array", whole.slice(0, -1), {}, "unavailable", /cut off/],
  ["no body", "", {}, "unavailable", /cut off/],
  ["no header", "[]", {}, "unavailable", /not a view/],
  ["an item that is no row", `[${header()},{"error":"PRIVATE"}]`, {}, "unavailable", /not a view/],
  ["a bootstrap that has sent some rows", `[${header(null)},{"data":{}}]`, {}, "incomplete", /bootstrapping/],
  ["a bootstrap", `[${header("bootstrapping")}]`, {}, "incomplete", /bootstrapping/],
  ["one byte too many", whole, { bytesMax: whole.length - 1 }, "too_large", /over the limit/],
  ["a container name that is no host label", whole, { container: "a/b" }, "unavailable", /container/],
])("%s is an error", async (_, answer, options, code, message) => {
  const { source } = await mock(answer, options);
  await expect(source.read("q")).rejects.toMatchObject({ code, message: expect.stringMatching(message) });
});
