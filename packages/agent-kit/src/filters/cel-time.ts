import { type CelFunc, CelScalar, celFunc, celMethod, objectType } from "@bufbuild/cel";
import { create, fromJson } from "@bufbuild/protobuf";
import { type Timestamp, TimestampSchema, timestampFromMs } from "@bufbuild/protobuf/wkt";

const { INT, STRING } = CelScalar;
const timestampType = objectType(TimestampSchema);

/** CEL's timestamps run from the year 1 to the end of 9999. */
const secondsMin = -62_135_596_800n;
const secondsMax = 253_402_300_799n;
const dayMs = 86_400_000;

/** RFC 3339, and also what SQLite writes: a space for the T, and no zone, which there means UTC. */
const timeText = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(:\d\d(?:\.\d+)?)?(Z|[+-]\d\d:\d\d)?)?$/;

function timestampOfText(text: string): Timestamp {
  const [, date, minutes = "00:00", seconds = ":00", zone = "Z"] = timeText.exec(text) ?? [];
  if (date === undefined) return fromJson(TimestampSchema, text);
  // JavaScript would take 30 February for a day in March.
  const day = Number(date.slice(-2));
  if (day > 28 && new Date(date).getUTCDate() !== day) throw new RangeError("The month has no such day.");
  return fromJson(TimestampSchema, `${date}T${minutes}${seconds}${zone}`);
}

/** Seconds, as CEL says. An integer too large for that is milliseconds. */
function timestampOfInteger(count: bigint): Timestamp {
  if (count >= secondsMin && count <= secondsMax) return create(TimestampSchema, { seconds: count });
  const timestamp = timestampFromMs(Number(count));
  if (timestamp.seconds < secondsMin || timestamp.seconds > secondsMax) throw new RangeError("It is out of range.");
  return timestamp;
}

/** `+05:30`, `05:30`, `+0530` or `+05`. Only some versions of Node take these for zones. */
const fixedZone = /^(?=[+-]|\d\d:)([+-]?)([01]\d|2[0-3])(?::?([0-5]\d))?$/;
const formattedOffset = /GMT(?:([+-])(\d\d):(\d\d)(?::(\d\d))?)?$/;

/** A format takes far longer to make than to use. A zone may come from a row, so their number is bounded. */
const zoneFormats = new Map<string, Intl.DateTimeFormat>();
const zoneFormatsMax = 64;

function formatOf(timeZone: string): Intl.DateTimeFormat {
  let format = zoneFormats.get(timeZone);
  if (format) return format;
  format = new Intl.DateTimeFormat("en-US", { timeZone, timeZoneName: "longOffset" });
  if (zoneFormats.size === zoneFormatsMax) zoneFormats.clear();
  zoneFormats.set(timeZone, format);
  return format;
}

function offsetMsOf(zone: string, atMs: number): number {
  if (zone === "UTC") return 0;
  const offset = fixedZone.exec(zone) ?? formattedOffset.exec(formatOf(zone).format(atMs));
  if (!offset) throw new RangeError("The zone's offset is not known.");
  const [, sign, hours = 0, minutes = 0, seconds = 0] = offset;
  return (sign === "-" ? -1_000 : 1_000) * (Number(hours) * 3_600 + Number(minutes) * 60 + Number(seconds));
}

/** A date whose UTC fields are what a clock in the zone shows. The process's own zone plays no part. */
function clockTimeOf({ seconds, nanos }: Timestamp, zone: string): Date {
  const atMs = Number(seconds) * 1_000 + Math.floor(nanos / 1_000_000);
  return new Date(atMs + offsetMsOf(zone, atMs));
}

const getters: Record<string, (time: Date) => number> = {
  getFullYear: (time) => time.getUTCFullYear(),
  getMonth: (time) => time.getUTCMonth(),
  getDate: (time) => time.getUTCDate(),
  getDayOfMonth: (time) => time.getUTCDate() - 1,
  getDayOfWeek: (time) => time.getUTCDay(),
  getDayOfYear: (time) => (time.getTime() - new Date(time).setUTCMonth(0, 1)) / dayMs,
  getHours: (time) => time.getUTCHours(),
  getMinutes: (time) => time.getUTCMinutes(),
  getSeconds: (time) => time.getUTCSeconds(),
  getMilliseconds: (time) => time.getUTCMilliseconds(),
};

/** The library's own read integers as milliseconds, and give results that depend on Node and the process's zone. */
export const timeFunctions: CelFunc[] = [
  celFunc("timestamp", [STRING], timestampType, timestampOfText),
  celFunc("timestamp", [INT], timestampType, timestampOfInteger),
  ...Object.entries(getters).flatMap(([name, get]) => [
    celMethod(name, timestampType, [], INT, function () {
      return BigInt(get(clockTimeOf(this.message, "UTC")));
    }),
    celMethod(name, timestampType, [STRING], INT, function (zone) {
      return BigInt(get(clockTimeOf(this.message, zone)));
    }),
  ]),
];
