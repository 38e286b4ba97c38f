// Every statement on the `messages` table. Its times are times of day, since processes share no other clock.
import type { TopicSummary } from "../../ports/topics.ts";
import { type Fate, retryBackoff } from "../redelivery.ts";
import type { Connection } from "./connection.ts";

const listed = "(SELECT value FROM json_each(?))";
const insert = "INSERT INTO messages (topic, body) VALUES (?, ?)";
/** A call into SQLite costs twice as much as the row that it inserts. */
const rowsPerInsert = 25;
const insertMany = insert + ", (?1, ?)".repeat(rowsPerInsert - 1);
// One index seek for each topic. SELECT DISTINCT would read every message.
const topics = `WITH RECURSIVE found (topic) AS (
    SELECT min(topic) FROM messages
    UNION ALL SELECT (SELECT min(topic) FROM messages WHERE topic > found.topic) FROM found WHERE topic IS NOT NULL)
  SELECT topic FROM found WHERE topic IS NOT NULL`;
const dueTimes = `SELECT (SELECT due_ms FROM messages WHERE topic = ?1 ORDER BY due_ms LIMIT 1) AS first,
  (SELECT due_ms FROM messages WHERE topic = ?1 ORDER BY due_ms DESC LIMIT 1) AS last`;
const bringForward = "UPDATE messages SET due_ms = ?1 WHERE topic = ?2 AND due_ms > ?3";
// Retries go first, so that a backlog cannot starve them.
const due = `SELECT json_group_array(json_array(id, bytes)) AS sizes FROM (SELECT id, octet_length(body) AS bytes
  FROM messages WHERE topic = ? AND due_ms <= ? AND id NOT IN ${listed} ORDER BY due_ms DESC, id LIMIT ?)`;
const read = `SELECT id, attempts, body FROM messages WHERE id IN ${listed} ORDER BY id`;
const remove = `DELETE FROM messages WHERE id IN ${listed}`;
const move = "UPDATE messages SET topic = ?, due_ms = ?, attempts = ? WHERE id = ? AND topic = ?";
const summary = `SELECT count, bytes, (SELECT body FROM messages WHERE id = first) AS oldest
  FROM (SELECT count(*) AS count, total(octet_length(body)) AS bytes, min(id) AS first FROM messages WHERE topic = ?)`;
const removeSome = "DELETE FROM messages WHERE id IN (SELECT id FROM messages WHERE topic = ? LIMIT ?)";

export interface StoredMessage {
  readonly id: number;
  readonly attempts: number;
  readonly body: string;
}

export interface Outcome {
  readonly id: number;
  /** The attempts made before this delivery. */
  readonly attempts: number;
  readonly fate: Fate;
}

/** A read takes up to `count` messages. Once it has `countOfAnySize`, it takes only what fits in `bytes`. */
export interface ReadLimits {
  /** These are not read again. */
  readonly inFlight: readonly number[];
  readonly count: number;
  readonly countOfAnySize: number;
  readonly bytes: number;
}

export function insertMessages(sql: Connection, topic: string, bodies: readonly string[]): void {
  let at = 0;
  for (; at + rowsPerInsert <= bodies.length; at += rowsPerInsert) {
    sql.run(insertMany, topic, ...bodies.slice(at, at + rowsPerInsert));
  }
  for (const body of bodies.slice(at)) sql.run(insert, topic, body);
}

export function topicsWithMessages(sql: Connection): string[] {
  return sql.rows<{ topic: string }>(topics).map(({ topic }) => topic);
}

/** When the topic's first message is due, if it has any. Writes only after the clock has stepped back. */
export function nextDueMs(sql: Connection, topic: string, nowMs: number): number | undefined {
  const [{ first, last }] = sql.rows(dueTimes, topic) as [{ first: number | null; last: number | null }];
  if (first === null || last === null) return undefined;
  const latestMs = nowMs + retryBackoff.maxMs;
  if (last <= latestMs) return first;
  sql.run(bringForward, nowMs, topic, latestMs);
  return Math.min(first, nowMs);
}

/** Gives the messages in the order of their publishing. */
export function readDueMessages(sql: Connection, topic: string, room: ReadLimits, nowMs: number): StoredMessage[] {
  const [{ sizes }] = sql.rows(due, topic, nowMs, JSON.stringify(room.inFlight), room.count) as [{ sizes: string }];
  const ids: number[] = [];
  let totalBytes = 0;
  for (const [id, bytes] of JSON.parse(sizes) as [number, number][]) {
    totalBytes += bytes;
    if (ids.length >= room.countOfAnySize && totalBytes > room.bytes) break;
    ids.push(id);
  }
  return ids.length === 0 ? [] : sql.rows<StoredMessage>(read, JSON.stringify(ids));
}

/** A message that is put back stays as it is. */
export function storeOutcomes(sql: Connection, topic: string, outcomes: readonly Outcome[], nowMs: number): void {
  const removed: number[] = [];
  for (const { id, attempts, fate } of outcomes) {
    if (fate.kind === "remove") removed.push(id);
    else if (fate.kind === "dead-letter") sql.run(move, fate.topic, 0, 0, id, topic);
    else if (fate.kind === "redeliver") sql.run(move, topic, nowMs + fate.delayMs, attempts + 1, id, topic);
  }
  if (removed.length > 0) sql.run(remove, JSON.stringify(removed));
}

export function summarizeTopic(sql: Connection, topic: string): TopicSummary {
  const [found] = sql.rows(summary, topic) as [{ count: number; bytes: number; oldest: string | null }];
  return { ...found, oldest: found.oldest ?? undefined };
}

/** Returns how many it deleted. */
export function deleteMessages(sql: Connection, topic: string, countMax: number): number {
  return sql.run(removeSome, topic, countMax);
}
