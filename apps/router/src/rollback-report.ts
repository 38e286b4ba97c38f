import type { Logger } from "@drasi-agent-router/runtime";

const consequences = {
  rules: "The rules that this router knows are still routed, and will be stored again.",
  "inbox registry": "The inboxes that this router knows will be entered again.",
  outbox: "Deliveries that were put in this outbox lately may be lost, and others may be sent twice.",
};

export function reportRollback(log: Logger, document: keyof typeof consequences, about: object = {}): void {
  log.error({ reason: "store_rollback", document, ...about }, `The state store went back. ${consequences[document]}`);
}
