import { hash } from "node:crypto";
import { check } from "./check.ts";
import { RouterId, Subscriber } from "./generated/models.ts";

/** The topic on which an agent gets all its deliveries from one router. */
export function agentInboxTopic(routerId: string, subscriber: Subscriber): string {
  return `drasi-ai1-${agentDigest(routerId, subscriber)}`;
}

/** The topic for deliveries that an agent refused. */
export function agentDeadLetterTopic(routerId: string, subscriber: Subscriber): string {
  return `drasi-ad1-${agentDigest(routerId, subscriber)}`;
}

/** The topic for packed events that a router refused. */
export function routerDeadLetterTopic(routerId: string): string {
  return `drasi-rd1-${digest(routerParts(routerId))}`;
}

function routerParts(routerId: string): string[] {
  return check(RouterId, routerId, "/routerId").split("/");
}

function agentDigest(routerId: string, subscriber: Subscriber): string {
  const { namespace, app_id, agent_name } = check(Subscriber, subscriber, "/subscriber");
  return digest([...routerParts(routerId), namespace, app_id, agent_name]);
}

const domain = Buffer.from("drasi-agent-router/v1\0");

function digest(parts: string[]): string {
  const bytes = Buffer.allocUnsafe(parts.reduce((size, part) => size + 4 + Buffer.byteLength(part), domain.length));
  let at = domain.copy(bytes);
  for (const part of parts) {
    const length = bytes.write(part, at + 4);
    at = bytes.writeUInt32BE(length, at) + length;
  }
  return base32(hash("sha256", bytes, "buffer"));
}

const alphabet = Buffer.from("abcdefghijklmnopqrstuvwxyz234567");

/** RFC 4648, in lower case and without padding. */
function base32(bytes: Buffer): string {
  const letters = Buffer.allocUnsafe(Math.ceil((bytes.length * 8) / 5));
  for (let index = 0; index < letters.length; index++) {
    const bit = index * 5;
    const pair = (bytes[bit >> 3]! << 8) | (bytes[(bit >> 3) + 1] ?? 0);
    letters[index] = alphabet[(pair >> (11 - (bit & 7))) & 31]!;
  }
  return letters.toString("latin1");
}
