// Every statement on the `messages` table. Its times are times of day, since processes share no other clock.
import { type Fate, retryBackoff } from "../redelivery.ts";
import type { Connection } from "./database.ts";

/** How long the messages of a killed process wait before another may take them. */
const leaseMs = 5000;
/** No lease or retry ends further ahead than this, unless the clock has stepped back since it was written. */
const dueAheadMsMax = Math.max(leaseMs, retryBackoff.maxMs);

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
const bringForward = "UPDATE messages SET due_ms = iif(owner IS NULL, ?, ?) WHERE topic = ? AND due_ms > ?";
// Retries and lapsed leases go first, so that a backlog cannot starve them.
const due = `SELECT json_group_array(json_array(id, bytes)) AS sizes FROM (SELECT id, octet_length(body) AS bytes
  FROM messages WHERE topic = ? AND due_ms <= ? ORDER BY due_ms DESC, id LIMIT ?)`;
const lease = `UPDATE messages SET due_ms = ?, owner = ? WHERE id IN ${listed}`;
const read = `SELECT id, attempts, body FROM messages WHERE id IN ${listed} ORDER BY id`;
const renew = `UPDATE messages SET due_ms = ? WHERE owner = ? AND id IN ${listed}`;
const remove = `DELETE FROM messages WHERE id IN ${listed}`;
const release = "UPDATE messages SET topic = ?, due_ms = ?, attempts = ?, owner = NULL WHERE id = ? AND owner = ?";

/** One reader of one topic. */
export interface Claimant {
  readonly topic: string;
  readonly owner: string;
}

export interface StoredMessage {
  readonly id: number;
  readonly attempts: number;
  readonly body: string;
}

export interface Outcome {
  readonly id: number;
  /** Those before this delivery. */
  readonly attempts: number;
  readonly fate: Fate;
}

/** A claim takes up to `count` messages. Once it has `countOfAnySize`, it takes only what fits in `bytes`. */
export interface Room {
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

/** When the topic's next message may be claimed, if it has any. Writes only after the clock has stepped back. */
export function nextDueMs(sql: Connection, topic: string, nowMs: number): number | undefined {
  const [{ first, last }] = sql.rows(dueTimes, topic) as [{ first: number | null; last: number | null }];
  if (first === null || last === null) return undefined;
  if (last <= nowMs + dueAheadMsMax) return first;
  // A retry is due at once. A lease starts again, which gives an owner that is alive the time to renew it.
  sql.run(bringForward, nowMs, nowMs + leaseMs, topic, nowMs + dueAheadMsMax);
  return nextDueMs(sql, topic, nowMs);
}

/** Call it in a transaction. Gives the messages in the order of their publishing. */
export function claimMessages(sql: Connection, { topic, owner }: Claimant, room: Room, nowMs: number): StoredMessage[] {
  const [{ sizes }] = sql.rows(due, topic, nowMs, room.count) as [{ sizes: string }];
  const ids: number[] = [];
  let totalBytes = 0;
  for (const [id, bytes] of JSON.parse(sizes) as [number, number][]) {
    totalBytes += bytes;
    if (ids.length >= room.countOfAnySize && totalBytes > room.bytes) break;
    ids.push(id);
  }
  if (ids.length === 0) return [];
  const list = JSON.stringify(ids);
  sql.run(lease, nowMs + leaseMs, owner, list);
  return sql.rows<StoredMessage>(read, list);
}

export function renewLeases(sql: Connection, { owner }: Claimant, ids: readonly number[], nowMs: number): void {
  sql.run(renew, nowMs + leaseMs, owner, JSON.stringify(ids));
}

export function storeOutcomes(
  sql: Connection,
  { topic, owner }: Claimant,
  outcomes: readonly Outcome[],
  nowMs: number,
): void {
  const removed: number[] = [];
  for (const { id, attempts, fate } of outcomes) {
    if (fate.kind === "remove") removed.push(id);
    else if (fate.kind === "put-back") sql.run(release, topic, 0, attempts, id, owner);
    else if (fate.kind === "dead-letter") sql.run(release, fate.topic, 0, 0, id, owner);
    else sql.run(release, topic, nowMs + fate.delayMs, attempts + 1, id, owner);
  }
  if (removed.length > 0) sql.run(remove, JSON.stringify(removed));
}
