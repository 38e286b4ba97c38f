import { expect, test } from "vitest";
import { parseDatabaseAddress } from "./address.ts";

test.each([
  "postgres://u:p%23w@host:5432/db?sslmode=require",
  "PostgreSQL://u:p@w@[::1]/db",
  "postgres://u@/db?host=/run/postgresql",
  "postgres:///db",
])("%s is PostgreSQL", (url) => {
  expect(parseDatabaseAddress(` ${url}\r\n`)).toEqual({ kind: "postgres", url });
});

test.each(["shop.db", "./my data/shop", "C:\\data\\shop.db"])("%s is a SQLite file", (path) => {
  expect(parseDatabaseAddress(path)).toEqual({ kind: "sqlite", path });
});

test.each([
  ["postgres://u:se#cret@host/db", "write # as %23"],
  ["postgres://u:12/cret@host/db", "write # as %23"],
  ["postgres://u:secret@host:port/db", "not valid"],
  ["postgres:/u:secret@host/db", "neither"],
  ["mysql://u:secret@host/db", "neither"],
  ['"postgres://u:secret@host/db"', "neither"],
  ["u:secret@host/db", "neither"],
  ["host=db password=secret", "neither"],
  ["sqlite:///secret.db", "just the path"],
  ["", "is empty"],
])("%s is refused, and not quoted", (value, words) => {
  expect(() => parseDatabaseAddress(value)).toThrow(words);
  expect(() => parseDatabaseAddress(value)).not.toThrow("cret");
});
