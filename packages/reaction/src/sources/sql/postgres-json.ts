import pg from "pg";
import type { Column } from "./postgres-exchange.ts";

/** The text that goes around a statement. */
export interface Wrapper {
  readonly prefix: string;
  readonly suffix: string;
}

const isoText = (timestamp: string): string => `btrim(to_json(${timestamp})::text, '"')`;

/** In UTC, so that a change of the database's time zone changes no row. */
const instant = (value: string): string =>
  `${isoText(`${value} AT TIME ZONE 'UTC'`)} || CASE WHEN isfinite(${value}) THEN '+00:00' ELSE '' END`;

/** A `timestamp` gains the session's offset. It keeps its digits, even in an hour that daylight saving skips. */
const localTime = (value: string): string =>
  `${isoText(value)} || coalesce(to_char(${value}::timestamptz, 'TZH:TZM'), '')`;

const listOf =
  (write: (value: string) => string) =>
  (list: string): string =>
    `CASE WHEN array_ndims(${list}) = 1 THEN to_json(ARRAY(SELECT ${write("item")} FROM unnest(${list}) item))
     ELSE to_json(${list}::timestamptz[]) END`;

/** By type ID: `timestamp`, `timestamptz`, and their arrays. */
const timeWriters: Readonly<Record<number, (value: string) => string>> = {
  1114: localTime,
  1115: listOf(localTime),
  1184: instant,
  1185: listOf(instant),
};

/** Makes a statement with these columns give, for each row, the JSON of each key cell and then of the row. */
export function jsonWrapper(columns: readonly Column[], key: readonly string[]): Wrapper {
  const keyCells = key.map((name) => `to_json(r.${pg.escapeIdentifier(name)})::text`);
  const cells = columns.map(({ name, typeId }) => {
    const [quoted, write] = [pg.escapeIdentifier(name), timeWriters[typeId]];
    return write ? `${write(`q.${quoted}`)} AS ${quoted}` : `q.${quoted}`;
  });
  // OFFSET 0 keeps PostgreSQL from working a column out again for each time that it is named.
  return {
    prefix: `SELECT ${keyCells.join()}, row_to_json(r.*)::text FROM (SELECT ${cells.join()} FROM (SELECT * FROM (\n`,
    suffix: "\n) q OFFSET 0) q) r",
  };
}
