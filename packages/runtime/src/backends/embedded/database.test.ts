import { mkdtempSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setImmediate, setTimeout } from "node:timers/promises";
import Database from "libsql";
import { expect, onTestFinished, test, vi } from "vitest";
import { logBytesMax } from "./checkpointer.ts";
import { DatabaseFile } from "./database.ts";
import { embeddedState } from "./state.ts";

const MiB = 1024 * 1024;

/** `other` stands for another process: SQLite locks connections alike, wherever they are. */
async function opened() {
  const directory = mkdtempSync(join(tmpdir(), "drasi-database-"));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  const path = join(directory, "drasi.db");
  const file = new DatabaseFile(path);
  onTestFinished(() => file.close());
  await file.use(() => {});
  const other = new Database(path);
  const storedKeys = () => other.prepare("SELECT key FROM state ORDER BY key").pluck().all();
  return { path, file, other, storedKeys, state: embeddedState(file) };
}

test("while another process holds the write lock, timers and reads go on, and a write lands once it lets go", async () => {
  const { other, state, storedKeys } = await opened();
  other.exec("BEGIN IMMEDIATE");
  const put = state.put("a", "1", undefined);
  await setTimeout(50);
  expect(await state.get("a")).toBeUndefined();
  other.exec("ROLLBACK");
  await put;
  expect(storedKeys()).toEqual(["a"]);
});

test("a write gives up on a lock after 5 seconds, and later writes are committed", { timeout: 30_000 }, async () => {
  const { other, state, storedKeys } = await opened();
  other.exec("BEGIN IMMEDIATE");
  await expect(state.delete("a")).rejects.toThrow("SQLITE_BUSY");
  other.exec("ROLLBACK");
  await state.put("b", "1", undefined);
  expect(storedKeys()).toEqual(["b"]);
});

test("a caller that never rests does not keep timers from firing", async () => {
  const { state } = await opened();
  let hasFired = false;
  void setTimeout(1).then(() => (hasFired = true));
  for (let reads = 0; reads < 200_000 && !hasFired; reads++) await state.get("a");
  expect(hasFired).toBe(true);
});

test("the write-ahead log stays short, and every checkpoint shuts out other writers", async () => {
  const { path, other, state } = await opened();
  const couldWrite: boolean[] = [];
  const exec = Reflect.get(Database.prototype, "exec");
  const spy = vi.spyOn(Database.prototype, "exec").mockImplementation(function (sql) {
    if (!sql.includes("wal_checkpoint")) return exec.call(this, sql);
    try {
      exec.call(other, "BEGIN IMMEDIATE; ROLLBACK");
      couldWrite.push(true);
    } catch {
      couldWrite.push(false);
    }
    return exec.call(this, sql);
  });
  onTestFinished(() => spy.mockRestore());
  for (let count = 0; count < 40; count++) {
    await state.put(`${count}`, "x".repeat(MiB), undefined);
    await setImmediate();
    expect(statSync(`${path}-wal`).size).toBeLessThan(logBytesMax + 2 * MiB);
  }
  expect(new Set(couldWrite)).toEqual(new Set([false]));
});

test("nothing is checkpointed while another process is writing", async () => {
  const { path, file, other } = await opened();
  const bytesBefore = statSync(path).size;
  await file.use((sql) => {
    sql.run("INSERT INTO state VALUES ('long', 1, ?)", "x".repeat(logBytesMax + MiB));
    other.exec("BEGIN IMMEDIATE");
  });
  await setImmediate();
  await setImmediate();
  other.exec("ROLLBACK");
  expect(statSync(path).size).toBe(bytesBefore);
});
