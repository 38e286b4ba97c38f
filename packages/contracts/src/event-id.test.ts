import fc from "fast-check";
import { expect, test } from "vitest";
import { damaged, fuzzing } from "../../../tests/support/fuzz.ts";
import { AgentDelivery, ContractError, parse, rowEventId } from "./index.ts";

const change = fc.record({
  queryId: fc.oneof(
    fc.string({ unit: "binary", minLength: 1 }),
    fc.string({ unit: fc.constantFrom(...Array.from("q:%3A!'()*~ /")), minLength: 1 }),
  ),
  seq: fc.bigInt(0n, 2n ** 70n),
  position: fc.bigInt(0n, 2n ** 70n),
});

test("an event ID gives back its parts, whatever the query's ID holds", () => {
  const property = fc.property(change, fc.constantFrom("i", "u", "d"), ({ queryId, seq, position }, op) => {
    const [, query, ...rest] = /^drasi:v1:([\w.~%-]+):(\d+):(.):(\d+)$/.exec(rowEventId(queryId, seq, op, position));
    expect([decodeURIComponent(query), ...rest]).toEqual([queryId, `${seq}`, op, `${position}`]);
  });
  fc.assert(property, fuzzing(2_000));
});

test("a delivery's damaged event ID passes only if it is the ID of some position in its event", () => {
  const pieces = [...Array.from("07:%+-. \n٣e"), "", "%3a", "\ud800"];
  const cases = change.chain(({ queryId, seq, position }) =>
    fc.tuple(fc.constant({ queryId, seq }), damaged(fc.constant(rowEventId(queryId, seq, "i", position)), pieces)),
  );
  const property = fc.property(cases, ([{ queryId, seq }, eventId]) => {
    const event = { op: "i", seq, ts_ms: 1, payload: { source: { queryId, ts_ms: 1 }, after: {} } };
    const read = () =>
      parse(AgentDelivery, { schemaVersion: 1, routerId: "a/b", subscriptionIncarnation: "1", eventId, event });
    const position = BigInt(/\d*$/.exec(eventId)[0]);
    if (eventId === rowEventId(queryId, seq, "i", position)) expect(read().eventId).toBe(eventId);
    else expect(read).toThrow(ContractError);
  });
  fc.assert(property, fuzzing(2_000));
});
