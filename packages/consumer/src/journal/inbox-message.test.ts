import { AgentDelivery, decodeJson, encodeJson, JsonNumber, parse } from "@drasi-agent-router/contracts";
import fc from "fast-check";
import { expect, test } from "vitest";
import { digest } from "../digest.ts";
import { fingerprintOf, readInboxMessage, type ValidMessage } from "./inbox-message.ts";

const routerId = "local/router";
const read = (text: string) => readInboxMessage(Buffer.from(text), routerId);

function dataJson(rows: string, { op = "i", version = "1", time = "9007199254740993" } = {}): string {
  const event = `{"op":"${op}","seq":7,"ts_ms":1,"payload":{"source":{"ts_ms":${time},"queryId":"q"},${rows}}}`;
  const names = `"routerId":"${routerId}","subscriptionIncarnation":"a\\"b","eventId":"drasi:v1:q:7:${op}:0"`;
  return `{"schemaVersion":${version},${names},"event":${event}}`;
}

const data = dataJson('"after":{"z":25.0,"data":{"b":1,"a":[9007199254740993]}}');
const nested = (levels: number) => dataJson(`"after":{"a":${"[".repeat(levels)}${"]".repeat(levels)}}`);

test("a fingerprint is the hash of the change with sorted keys, whatever row came before it", () => {
  const column = fc.oneof(fc.constantFrom("a", "b", "data", "__proto__", "10", "9"), fc.string({ unit: "binary" }));
  const value = fc.oneof(fc.jsonValue(), fc.bigInt(), fc.constant(new JsonNumber("25.0")));
  const row = fc.dictionary(column, value, { maxKeys: 4 }).map((each) => encodeJson(each));
  const property = fc.property(fc.constantFrom("i", "u", "d"), row, row, (op, before, after) => {
    const rows = [op !== "i" && `"before":${before}`, op !== "d" && `"after":${after}`].filter(Boolean).join(",");
    const { delivery } = read(`{"id":"1","data":${dataJson(rows, { op })}}`) as ValidMessage;
    const change = [delivery.subscriptionIncarnation, delivery.eventId, delivery.event.payload];
    expect(fingerprintOf(delivery)).toBe(digest(encodeJson(change, { sortKeys: true })));
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test.each([
  ["last", `{"id":"1","data":${data}}`],
  ["first", `{"data":${data},"id":"1"}`],
  ["in the middle", `{"id":"1","data":${data},"more":{}}`],
  ["repeated", `{"id":"1","data":{},"data":${data}}`],
  ["after a nested one", `{"id":"1","more":{"a":1,"data":2},"data":${data}}`],
  ["among spaces", `{"id":"1","data": ${data.replaceAll(",", ",\n ")} }`],
  ["of version 1.0", `{"id":"1","data":${dataJson('"after":{}', { version: "1.0" })}}`],
  ["at the time -0", `{"id":"1","data":${dataJson('"after":{}', { time: "-0" })}}`],
  ["nested to the limit", `{"id":"1","data":${nested(251)}}`],
])("with `data` %s, the delivery and its JSON are what the whole message says", (_, text) => {
  const expected = parse(AgentDelivery, (decodeJson(text) as { data: unknown }).data);
  const message = read(text) as ValidMessage;
  expect([message.id, message.delivery, decodeJson(message.deliveryJson)]).toEqual(["1", expected, expected]);
});

test.each([
  ["two values", `{"id":"1","data":${data},1}`],
  ["a stray bracket", `{"id":"1","data":${data}],[1}`],
  ["no field before the comma", `{,"data":${data}}`],
  ["one level too many", `{"id":"1","data":${nested(252)}}`],
])("a message with %s is malformed", (_, text) => {
  expect(read(text)).toMatchObject({ valid: false, reason: "malformed" });
});
