import fc from "fast-check";
import { afterEach, expect, test, vi } from "vitest";
import { providerFaultOf } from "./provider-errors.ts";

const nowMs = Date.UTC(2026, 6, 17);
const errorWith = (fields) => Object.assign(new Error("It failed."), fields);
const kindOf = (error) => providerFaultOf(error, nowMs)?.kind;

afterEach(() => vi.unstubAllEnvs());

test.each([
  [{ status: 429 }, "rate_limited"],
  [{ statusCode: 429 }, "rate_limited"],
  [{ status: "RESOURCE_EXHAUSTED", statusCode: 429 }, "rate_limited"],
  [{ response: { status: 429 } }, "rate_limited"],
  [{ status: 500 }, "unavailable"],
  [{ statusCode: 599 }, "unavailable"],
  [{ code: "ENOTFOUND" }, "unavailable"],
  [{ code: "EAI_AGAIN" }, "unavailable"],
  [{ code: "ETIMEDOUT" }, "unavailable"],
  [{ code: "UND_ERR_CONNECT_TIMEOUT" }, "unavailable"],
  [{ statusCode: 200, cause: { code: "ECONNRESET" } }, "unavailable"],
  [{ cause: new AggregateError([{ status: 404 }, { cause: { status: 502 } }]) }, "unavailable"],
  [{ status: 499 }, undefined],
  [{ status: 600 }, undefined],
  [{ status: 1 }, undefined],
  [{ status: 400, cause: { status: 503 } }, undefined],
  [{ code: "ENOENT" }, undefined],
  [{ code: 14 }, undefined],
  [{ message: "429 ECONNREFUSED" }, undefined],
])("an error with %j is %s", (fields, kind) => {
  expect(kindOf(errorWith(fields))).toBe(kind);
});

test.each([
  ["0", 0],
  [" 1.5 ", 1_500],
  [30, 30_000],
  ["3600", 3_600_000],
  ["3601", 3_600_000],
  ["9".repeat(400), 3_600_000],
  ["Fri, 17 Jul 2026 00:01:00 GMT", 60_000],
  ["Friday, 17-Jul-26 00:01:00 GMT", 60_000],
  ["Fri Jul 17 00:01:00 2026", 60_000],
  ["Thu, 16 Jul 2026 00:00:00 GMT", 0],
  ["Sat, 18 Jul 2026 00:00:00 GMT", 3_600_000],
  ["", undefined],
  ["-5", undefined],
  ["in 5", undefined],
  [null, undefined],
])("a Retry-After of %j is %s ms, in any process zone", (value, retryAfterMs) => {
  vi.stubEnv("TZ", "Asia/Tokyo");
  const error = errorWith({ status: 429, headers: { "Retry-After": value } });
  expect(providerFaultOf(error, nowMs)).toEqual({ kind: "rate_limited", retryAfterMs });
});

test("what cannot be read, or has no end, is no provider's fault", () => {
  const { proxy, revoke } = Proxy.revocable({}, {});
  revoke();
  const circular = new Error();
  circular.cause = circular;
  const endless = () => new Proxy({}, { get: endless });
  const values = [proxy, circular, endless(), { cause: proxy }, { errors: proxy }, null, undefined, 429, Symbol()];
  for (const value of values) expect(kindOf(value)).toBeUndefined();
  expect(providerFaultOf({ status: 429, headers: proxy }, nowMs)).toEqual({ kind: "rate_limited" });
});

test("whatever an error's fields hold, the wait is from nothing to an hour", () => {
  const anything = fc.anything({ withBigInt: true, withNullPrototype: true, maxDepth: 1 });
  const headers = fc.record({ "retry-after": anything, "retry-after-ms": anything, get: anything });
  const errors = fc.record({ status: fc.constant(429), headers, retryAfterMs: anything, cause: anything });
  const isBounded = (error) => {
    const { retryAfterMs = 0 } = providerFaultOf(error, nowMs);
    return Number.isInteger(retryAfterMs) && retryAfterMs >= 0 && retryAfterMs <= 3_600_000;
  };
  fc.assert(fc.property(errors, isBounded), { seed: 1 });
});
