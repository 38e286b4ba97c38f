import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { setImmediate } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { ShortPosts } from "./short-posts.ts";
import { bodyOf } from "./sidecar.ts";

const success = "HTTP/1.1 204 No Content\r\n\r\n";

/** Gives the first requests `first`, and every later one a 204. */
async function serve(first: (socket: Socket) => unknown, count = 1) {
  const requests: string[] = [];
  const sockets: Socket[] = [];
  const server = createServer({ noDelay: true, allowHalfOpen: true }, (socket) => {
    sockets.push(socket.on("error", () => {}));
    socket.on("data", (bytes) => (requests.push(String(bytes)) <= count ? first(socket) : socket.write(success)));
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  const host = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  const posts = new ShortPosts(`http://${host}`, { "dapr-api-token": "t" });
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return { host, requests, sockets, send: (timeoutMs = 30_000) => posts.send("/p", "é🚚", timeoutMs) };
}

async function trickle(socket: Socket, text: string) {
  for (const character of text) await setImmediate(socket.write(character));
}

test("a 204 keeps its connection, however it is cut up, and a length is in bytes", async () => {
  const { host, requests, sockets, send } = await serve((socket) => trickle(socket, success));
  expect([(await send()).status, (await send()).status]).toEqual([204, 204]);
  expect(sockets).toHaveLength(1);
  expect(requests[0]).toBe(`POST /p HTTP/1.1\r\nhost: ${host}\r\ndapr-api-token: t\r\ncontent-length: 6\r\n\r\né🚚`);
});

test.each([
  ["HTTP/1.1 500 Oops\r\ncontent-length: 4\r\n\r\nwhy?", 500, "why?"],
  ["HTTP/1.1 403 No\r\ntransfer-encoding: chunked\r\n\r\n4\r\nwhy?\r\n0\r\n\r\n", 403, "why?"],
  [`HTTP/1.1 500 Oops\r\ncontent-length: 27\r\n\r\n${success}`, 500, "204"],
  ["HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n{}", 200, "{}"],
  ["HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n", 204, ""],
])("%j is read whole, and is the last answer on its connection", async (text, status, body) => {
  const { sockets, send } = await serve((socket) => trickle(socket, text).then(() => socket.end()));
  const answer = await send();
  expect([answer.status, bodyOf(answer)]).toEqual([status, expect.stringContaining(body)]);
  expect((await send()).status).toBe(204);
  expect(sockets).toHaveLength(2);
});

test.each([
  ["a reset", (socket: Socket) => socket.resetAndDestroy()],
  ["half an answer", (socket: Socket) => socket.end("HTTP/1.1 204 No")],
  ["another protocol", (socket: Socket) => socket.end("-ERR unknown command\r\n\r\n")],
  ["an endless head", (socket: Socket) => socket.write("x".repeat(20_000))],
])("%s is a failure, and the next post works", async (_name, first) => {
  const { send } = await serve(first);
  await expect(send()).rejects.toMatchObject({ code: "unreachable" });
  expect((await send()).status).toBe(204);
});

test("a connection that timed out is not used again, so a late answer cannot pass for another's", async () => {
  const { requests, sockets, send } = await serve(() => {});
  await expect(send(200)).rejects.toMatchObject({ code: "timeout" });
  await expect.poll(() => requests.length).toBe(1);
  expect((await send()).status).toBe(204);
  expect(sockets).toHaveLength(2);
});

test("each post times out by its own deadline, whichever was sent first", async () => {
  const { sockets, send } = await serve(() => {}, 3);
  const ended: number[] = [];
  const posts = [30_000, 400, 10].map((timeoutMs) => send(timeoutMs).finally(() => ended.push(timeoutMs)));
  await Promise.allSettled(posts.slice(1));
  expect(ended).toEqual([10, 400]);
  await expect.poll(() => sockets.length).toBe(3);
  for (const socket of sockets) socket.write(success);
  expect(await posts[0]).toMatchObject({ status: 204 });
});

test("a connection that closed while idle is replaced", async () => {
  const { sockets, send } = await serve((socket) => socket.end(success));
  await send();
  await expect.poll(() => sockets[0]?.closed).toBe(true);
  expect((await send()).status).toBe(204);
});
