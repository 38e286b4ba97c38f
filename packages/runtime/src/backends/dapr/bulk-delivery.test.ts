import { setImmediate } from "node:timers/promises";
import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { takeBulkDelivery } from "./bulk-delivery.ts";

const headers = { pubsubname: "broker", "content-type": "application/json" };

function envelope(entries) {
  const items = entries.map(({ entryId, body, metadata = null }) => ({
    entryId,
    event: body.toString("base64"),
    metadata,
  }));
  return Buffer.from(JSON.stringify({ entries: items, id: "1", metadata: { pubsubName: "broker" } }));
}

async function* chunksOf(bytes, size) {
  for (let at = 0; at < bytes.length; at += size) yield bytes.subarray(at, at + size);
}

async function post(
  bytes,
  { chunkBytes = 65_536, bodyBytesMax = 40, deliver = async () => "accept", onOversize } = {},
) {
  const receiver = { subscription: { bodyBytesMax, onOversize }, deliver };
  return JSON.parse((await takeBulkDelivery(receiver, headers, chunksOf(bytes, chunkBytes))).body).statuses;
}

test("however a call is cut into chunks, each entry gives its own bytes, or is dropped for its size", async () => {
  const decoy = '[{"entryId":"x","event":"AAAA"}';
  const entry = fc.record({
    entryId: fc.string({ unit: "binary" }),
    body: fc.uint8Array({ maxLength: 50, size: "max" }).map((bytes) => Buffer.from(bytes)),
    metadata: fc.constantFrom(null, { entryId: "x", event: "AAAA" }, { [decoy]: decoy, long: "x".repeat(1_100) }),
  });
  const property = fc.asyncProperty(fc.array(entry), fc.integer({ min: 1, max: 200 }), async (entries, chunkBytes) => {
    const [deliver, onOversize] = [vi.fn(async () => "accept"), vi.fn()];
    const fits = ({ body }) => body.length <= 40;
    expect(await post(envelope(entries), { chunkBytes, deliver, onOversize })).toEqual(
      entries.map((each) => ({ entryId: each.entryId, status: fits(each) ? "SUCCESS" : "DROP" })),
    );
    expect(deliver.mock.calls).toEqual(entries.filter(fits).map(({ body }) => [body]));
    expect(onOversize).toHaveBeenCalledTimes(entries.filter((each) => !fits(each)).length);
  });
  await fc.assert(property, { seed: 1, numRuns: 200 });
});

test("an entry that is cut off is not delivered, and gets no status", async () => {
  const bytes = envelope(["a", "b"].map((entryId) => ({ entryId, body: Buffer.from("123456789") })));
  expect(await post(bytes.subarray(0, bytes.lastIndexOf("Nzg5")))).toEqual([{ entryId: "a", status: "SUCCESS" }]);
});

test("no more is read while 32 MiB are being handled", async () => {
  const body = Buffer.alloc(16 * 1024 * 1024);
  const answers = [];
  const deliver = () => new Promise((resolve) => answers.push(resolve));
  const entries = ["a", "b", "c"].map((entryId) => ({ entryId, body }));
  const statuses = post(envelope(entries), { bodyBytesMax: body.length, deliver });
  await setImmediate();
  expect(answers).toHaveLength(2);
  answers[0]("retry");
  answers[1]("reject");
  await setImmediate();
  answers[2]("accept");
  expect((await statuses).map(({ status }) => status)).toEqual(["RETRY", "DROP", "SUCCESS"]);
});

test.each([
  ["a single delivery", { ...headers, "content-type": "application/cloudevents+json" }],
  ["a plain post", { "content-type": "application/json" }],
  ["an invocation that poses as the broker", { ...headers, "dapr-caller-app-id": "other" }],
])("%s is left unread", (_, other) => {
  expect(takeBulkDelivery({}, other, chunksOf(Buffer.alloc(1), 1))).toBeUndefined();
});
