import type { AgentDelivery } from "@drasi-agent-router/contracts";

/** Where a delivery stands: its change's sequence and time at the source, in decimal, and when it was routed. */
export type Mark = [sequence: string, sourceTimeMs: string, routedAt: number];

/** Shows that one numbered delivery has come. */
export interface Receipt {
  readonly queryId: string;
  readonly incarnation: string;
  /** Names the run. A router begins one for each rule when it starts, and after a publish that was not confirmed. */
  readonly token: string;
  /** When the run's first delivery was routed. */
  readonly startedAt: number;
  /** The broker had taken the run's deliveries up to this number before this one was sent. */
  readonly confirmed: number;
  readonly number: number;
  readonly mark: Mark;
}

/** The CloudEvent attribute `drasidelivery`: a run's token, its start, how far it was confirmed, and a number. */
export const deliveryNumberPattern: RegExp = /^([0-9a-f]{1,32})-(\d{1,15})-(\d{1,15})-(\d{1,15})$/;

/** Gives nothing for a delivery with no number, such as a Python router's, or with one that no router would give. */
export function receiptOf(attribute: string | undefined, delivery: AgentDelivery): Receipt | undefined {
  const [, token, startedAt, confirmed, number] = deliveryNumberPattern.exec(attribute ?? "") ?? [];
  if (token === undefined || Number(number) <= Number(confirmed)) return undefined;
  const { seq, ts_ms: routedAt, payload } = delivery.event;
  return {
    queryId: payload.source.queryId,
    incarnation: delivery.subscriptionIncarnation,
    token,
    startedAt: Number(startedAt),
    confirmed: Number(confirmed),
    number: Number(number),
    mark: [String(seq), String(payload.source.ts_ms), Number(routedAt)],
  };
}
