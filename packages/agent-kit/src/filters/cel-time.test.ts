import fc from "fast-check";
import { afterEach, describe, expect, test, vi } from "vitest";
import { compileWhere } from "./where.ts";

const judge = (where, after) => compileWhere(where)({ op: "i", after }, () => expect.unreachable());

test.each([
  [1768473000, "2026-01-15T10:30:00Z"],
  [0, "1970-01-01T00:00:00Z"],
  [-86400, "1969-12-31T00:00:00Z"],
  [253402300799, "9999-12-31T23:59:59Z"],
  [253402300800, "1978-01-11T21:31:40.800Z"],
  [1768473000123, "2026-01-15T10:30:00.123Z"],
  [-631152000000, "1950-01-01T00:00:00Z"],
  ["2026-01-15 10:30:00", "2026-01-15T10:30:00Z"],
  ["2026-01-15 10:30", "2026-01-15T10:30:00Z"],
  ["2028-02-29", "2028-02-29T00:00:00Z"],
  ["2026-01-31T23:30:00-02:00", "2026-02-01T01:30:00Z"],
])("timestamp(%j) is %s", (at, text) => {
  expect(judge("string(timestamp(after.at)) == after.text", { at, text })).toBe(true);
});

test("an integer that is past the year 9999 even in milliseconds cannot be judged", () => {
  expect(judge("timestamp(after.at) < timestamp('2030-01-01')", { at: 1768473000123456 })).toEqual({
    detail: "where could not apply timestamp to after.at (int).",
  });
});

test.each(["Mars/Olympus", "", "+25:00", "+01:60"])("the zone %j cannot be judged", (zone) => {
  expect(judge("timestamp(0).getHours(after.zone) == 0", { zone })).toHaveProperty("detail");
});

const getters = "FullYear Month Date DayOfMonth DayOfWeek DayOfYear Hours Minutes Seconds Milliseconds".split(" ");
const allGetters = (zone) => `[${getters.map((name) => `timestamp(after.at).get${name}(${zone})`).join()}]`;

describe.each(["UTC", "America/New_York", "Australia/Lord_Howe", "Pacific/Apia"])(
  "in a process in %s",
  (processZone) => {
    afterEach(() => vi.unstubAllEnvs());

    test.each([
      ["2026-07-17T00:30:00Z", "'UTC'", [2026, 6, 17, 16, 5, 197, 0, 30, 0, 0]],
      ["2026-07-17T00:30:00Z", "", [2026, 6, 17, 16, 5, 197, 0, 30, 0, 0]],
      ["2026-07-16T22:30:00Z", "'Europe/Paris'", [2026, 6, 17, 16, 5, 197, 0, 30, 0, 0]],
      ["2025-12-31T18:30:00Z", "'Asia/Kolkata'", [2026, 0, 1, 0, 4, 0, 0, 0, 0, 0]],
      ["2025-12-31T18:30:00Z", "'+05:30'", [2026, 0, 1, 0, 4, 0, 0, 0, 0, 0]],
      ["2025-12-31T18:30:00Z", "'05:30'", [2026, 0, 1, 0, 4, 0, 0, 0, 0, 0]],
      ["2025-12-31T18:30:00Z", "'+0530'", [2026, 0, 1, 0, 4, 0, 0, 0, 0, 0]],
      ["2029-01-01T00:15:00Z", "'-00:30'", [2028, 11, 31, 30, 0, 365, 23, 45, 0, 0]],
      // New York's clocks skip this hour, and Samoa's skipped the next day here.
      ["2026-03-08T02:30:00Z", "", [2026, 2, 8, 7, 0, 66, 2, 30, 0, 0]],
      ["2011-12-30T12:00:00Z", "'Europe/London'", [2011, 11, 30, 29, 5, 363, 12, 0, 0, 0]],
      ["2026-03-08T07:00:00Z", "'America/New_York'", [2026, 2, 8, 7, 0, 66, 3, 0, 0, 0]],
      ["2026-12-31T23:59:59.999999Z", "", [2026, 11, 31, 30, 4, 364, 23, 59, 59, 999]],
      ["1960-01-01T00:00:00Z", "'Africa/Monrovia'", [1959, 11, 31, 30, 4, 364, 23, 15, 30, 0]],
      ["0001-01-01T00:00:00Z", "", [1, 0, 1, 0, 1, 0, 0, 0, 0, 0]],
    ])("every getter reads %s in (%s)", (at, zone, expected) => {
      vi.stubEnv("TZ", processZone);
      expect(judge(`${allGetters(zone)} == after.expected`, { at, expected })).toBe(true);
    });
  },
);

test("in any named zone, the getters agree with a process that runs in that zone", () => {
  const predicate = compileWhere(`${allGetters("after.zone")} == after.expected`);
  const zones = fc.constantFrom(...Intl.supportedValuesOf("timeZone"));
  const times = fc.integer({ min: Date.UTC(1980, 0), max: Date.UTC(2037, 0) });
  const agrees = (zone, at) => {
    vi.stubEnv("TZ", zone);
    const time = new Date(at);
    const [year, month, date] = [time.getFullYear(), time.getMonth(), time.getDate()];
    const dayOfYear = (Date.UTC(year, month, date) - Date.UTC(year, 0)) / 86_400_000;
    const clock = [time.getHours(), time.getMinutes(), time.getSeconds(), time.getMilliseconds()];
    const expected = [year, month, date, date - 1, time.getDay(), dayOfYear, ...clock];
    vi.unstubAllEnvs();
    return predicate({ op: "i", after: { at, zone, expected } }, () => {}) === true;
  };
  fc.assert(fc.property(zones, times, agrees), { seed: 1, numRuns: 300 });
});
