import { once } from "node:events";
import { request as httpRequest } from "node:http";
import { Readable } from "node:stream";
import { Client, request } from "undici";
import { expect, onTestFinished, test, vi } from "vitest";
import { jsonResponse } from "../ports/http.ts";
import { gate } from "./backend.suite.ts";
import { HttpHost } from "./http-host.ts";
import { type Endpoint, RouteTable } from "./route-table.ts";

// Many machines give `localhost` one address alone.
vi.mock("node:dns/promises", () => ({ lookup: async () => [{ address: "127.0.0.1" }, { address: "127.0.0.2" }] }));

const bodyBytesMax = 4_000_000;
const echo: Endpoint["handle"] = async ({ body }) => ({ status: 200, body: body.toString() });

async function listening(handle = echo, address = "127.0.0.1"): Promise<{ host: HttpHost; url: string }> {
  const routes = new RouteTable();
  const endpoint = { bodyBytesMax, handle, oversize: () => jsonResponse(413, {}) };
  routes.add([{ method: "POST", path: "/", isPrefix: false, endpoint, isVacant: () => false }]);
  const host = new HttpHost({ host: address, port: 0, routes });
  onTestFinished(() => host.close());
  await host.listen();
  return { host, url: `${host.url}` };
}

async function post(url: string, body: string | Readable, headers = {}): Promise<[number, string]> {
  const answer = await request(url, { method: "POST", body, headers });
  return [answer.statusCode, await answer.body.text()];
}

test("with no guard given, only a page that the port itself served on loopback passes", async () => {
  const { url } = await listening();
  const allowed = [{}, { host: "router.internal" }, { origin: url }];
  const refused = [
    { origin: "https://page.example" },
    { origin: "null" },
    { origin: "http://127.0.0.1:1" },
    { origin: "http://rebound.example", host: "rebound.example" },
  ];
  const statuses = await Promise.all([...allowed, ...refused].map(async (each) => (await post(url, "", each))[0]));
  expect(statuses).toEqual([200, 200, 200, 403, 403, 403, 403]);
});

test("a long body of known length is never joined from its chunks", async () => {
  const { url } = await listening(async ({ body }) => jsonResponse(200, body.toString() === text));
  const text = "0123456789".repeat(bodyBytesMax / 10);
  const concat = vi.spyOn(Buffer, "concat");
  onTestFinished(() => concat.mockRestore());
  const longJoins = () => concat.mock.results.filter(({ value }) => value.length === bodyBytesMax).length;
  expect([await post(url, text), longJoins()]).toEqual([[200, "true"], 0]);
  expect([await post(url, Readable.from([text])), longJoins()]).toEqual([[200, "true"], 1]);
});

test("a connection serves on after a body that was too long, whether or not its length was given", async () => {
  const client = new Client((await listening()).url);
  onTestFinished(() => client.close());
  const long = "x".repeat(bodyBytesMax + 1);
  const statuses = [];
  for (const body of [long, "short", Readable.from([long, long]), "short"]) {
    const answer = await client.request({ method: "POST", path: "/", body });
    await answer.body.dump();
    statuses.push(answer.statusCode);
  }
  expect(statuses).toEqual([413, 200, 413, 200]);
});

test.each([100, 1_000_000])("half of a body of %i bytes reaches no handler when its client goes", async (bytes) => {
  const handle = vi.fn(echo);
  const { url } = await listening(handle);
  const cut = httpRequest(url, { method: "POST", headers: { "content-length": bytes, expect: "100-continue" } });
  await once(cut, "continue");
  cut.write("x".repeat(bytes / 2), () => cut.destroy());
  await once(cut, "error");
  expect(await post(url, "whole")).toEqual([200, "whole"]);
  expect(handle).toHaveBeenCalledOnce();
});

test("a request in flight at a close is answered, and told that its connection ends", async () => {
  const [entered, leaving] = [gate(), gate()];
  const { host, url } = await listening(async (each) => (entered.open(), await leaving.opened, echo(each)));
  const answering = request(url, { method: "POST", body: "late" });
  await entered.opened;
  const closed = host.close();
  setImmediate(leaving.open);
  const { headers, body } = await answering;
  expect([await body.text(), headers.connection]).toEqual(["late", "close"]);
  await closed;
});

test("localhost is served at each of its addresses", async () => {
  const { port } = new URL((await listening(echo, "localhost")).url);
  for (const address of ["localhost", "127.0.0.2"]) {
    expect(await post(`http://${address}:${port}`, "a")).toEqual([200, "a"]);
  }
});
