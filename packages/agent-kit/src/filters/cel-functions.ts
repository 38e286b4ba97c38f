import { type CelEnv, type CelFunc, CelScalar, type CelType, celEnv, celFunc, objectType } from "@bufbuild/cel";
import { DurationSchema } from "@bufbuild/protobuf/wkt";
import { libraryFunction } from "./cel-library.ts";
import { mismatchFunctions } from "./cel-mismatches.ts";
import { timeFunctions } from "./cel-time.ts";

const { DOUBLE, INT, STRING, UINT } = CelScalar;

/** Every comparison with NaN is false, so a row that gave one would pass for a row that does not match. */
function notNaN(value: number): number {
  if (Number.isNaN(value)) throw new RangeError("It is not a number.");
  return value;
}

/** The library's casts read blank text as zero. */
function notBlank(text: string): string {
  if (/^\s*[+-]?$/.test(text)) throw new RangeError("It is blank.");
  return text;
}

function castOfText(name: string, type: CelType): CelFunc {
  const cast = libraryFunction(name);
  return celFunc(name, [STRING], type, (text) => cast(notBlank(text)));
}

/** The functions of a `where`. Ours take the place of the library's that have the same name and arguments. */
export const env: CelEnv = celEnv({
  funcs: [
    celFunc("double", [STRING], DOUBLE, (text) => notNaN(Number(notBlank(text)))),
    celFunc("_/_", [DOUBLE, DOUBLE], DOUBLE, (dividend, divisor) => notNaN(dividend / divisor)),
    castOfText("int", INT),
    castOfText("uint", UINT),
    castOfText("duration", objectType(DurationSchema)),
    ...timeFunctions,
    ...mismatchFunctions,
  ],
});
