import { type CelFunc, CelScalar, celFunc, objectType } from "@bufbuild/cel";
import { fromJson } from "@bufbuild/protobuf";
import { TimestampSchema } from "@bufbuild/protobuf/wkt";

const timestampType = objectType(TimestampSchema);

/** RFC 3339, and also what SQLite writes: a space for the T, and no zone, which there means UTC. */
const timeText = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(:\d\d(?:\.\d+)?)?(Z|[+-]\d\d:\d\d)?)?$/;

/** These take the place of the library's functions that have the same name and arguments. */
export const celFunctions: CelFunc[] = [
  celFunc("timestamp", [CelScalar.STRING], timestampType, (text) => {
    const [, date, minutes = "00:00", seconds = ":00", zone = "Z"] = timeText.exec(text) ?? [];
    return fromJson(TimestampSchema, date === undefined ? text : `${date}T${minutes}${seconds}${zone}`);
  }),
];
