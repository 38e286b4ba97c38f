import type { LetterBox, LetterVerdict } from "@drasi-agent-router/admin";
import { type DeadLetter, randomToken } from "@drasi-agent-router/runtime";
import { cloudEventOf, readWholeDelivery } from "../delivery/cloud-event.ts";
import type { Recipient } from "../delivery/dead-letter-stores.ts";
import { subscriberKey } from "../rules/rule.ts";
import type { RouterParts } from "./router-parts.ts";

/** Enough of an inbox's hash to tell it from any other. */
const nameLength = 12;

export async function letterBoxes(parts: RouterParts): Promise<LetterBox[]> {
  const { deadLetters } = parts;
  const events: LetterBox = {
    name: "events",
    agent: undefined,
    letters: deadLetters.packedEvents,
    redrive: (letter, { dryRun }) => routeAgain(letter, dryRun, parts),
  };
  const inboxes = (await deadLetters.recipients()).map(
    (recipient): LetterBox => ({
      name: recipient.inbox.slice(-52).slice(0, nameLength),
      agent: subscriberKey(recipient.subscriber),
      letters: deadLetters.of(recipient.inbox),
      redrive: (letter, { dryRun }) => publishAgain(letter, { ...recipient, dryRun }, parts),
    }),
  );
  return [events, ...inboxes];
}

/** A packed event has no recipient, so it goes to whoever has a rule for it now. */
async function routeAgain(
  { queryId, original }: DeadLetter,
  dryRun: boolean,
  { route }: RouterParts,
): Promise<LetterVerdict> {
  const outcome = await route(queryId, original, { dryRun });
  if (outcome.kind === "handled") return { result: "redriven" };
  return outcome.kind === "refused"
    ? { result: "not_redrivable", detail: `It is still refused as ${outcome.reason}. ${outcome.detail}` }
    : { result: "failed", detail: "It could not be handed on." };
}

/** Straight to the inbox: through an outbox that is still stuck, it would only become a dead letter again. */
async function publishAgain(
  { original }: DeadLetter,
  { inbox, subscriber, dryRun }: Recipient & { dryRun: boolean },
  { backend, rules, publisher, decisions }: RouterParts,
): Promise<LetterVerdict> {
  const { queryId, incarnation, eventId, members } = readWholeDelivery(original.toString());
  const [rule] = await rules.listConfirmed({ queryId, subscriber });
  if (rule?.incarnation !== incarnation) {
    return { result: "incarnation_ended", detail: "The subscription that it was for has ended." };
  }
  if (dryRun) return { result: "redriven" };
  // Some brokers drop a CloudEvent whose `id` they have seen.
  const failure = await publisher.publishUnnumbered(inbox, cloudEventOf(randomToken(backend.random), members));
  if (failure) return { result: failure.code === "too_large" ? "not_redrivable" : "failed", detail: failure.cause };
  decisions.note({ kind: "redriven", subscriber, eventIds: [eventId], reason: "redriven" });
  return { result: "redriven" };
}
