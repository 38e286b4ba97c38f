export const intakeLimits: {
  readonly eventBytesMax: number;
  readonly rowsPerEventMax: number;
  readonly rowLevelsMax: number;
} = {
  eventBytesMax: 32 * 1024 * 1024,
  rowsPerEventMax: 500_000,
  // A delivery adds four levels. Our consumer reads 256, and pydantic's JSON parser 200.
  rowLevelsMax: 128,
};

export type RefusalReason =
  | "too_large"
  | "too_deep"
  | "too_many_rows"
  | "not_json"
  | "not_cloud_event"
  | "wrong_topic"
  | "wrong_query"
  | "unknown_query"
  | "unknown_kind"
  | "malformed_event"
  | "malformed_row"
  | "null_before";

/** Why a message is not a packed event that can be used. Sending it again cannot help. */
export interface Refusal {
  readonly kind: "refused";
  readonly reason: RefusalReason;
  /** Names the place and the rule, and quotes nothing from the message. */
  readonly detail: string;
  /** The event's sequence, if it could be read. */
  readonly sequence?: string;
}

export function refusal(reason: RefusalReason, detail: string): Refusal {
  return { kind: "refused", reason, detail };
}

export const tooLarge: Refusal = refusal("too_large", `The message is over ${intakeLimits.eventBytesMax} bytes.`);
export const tooManyRows: Refusal = refusal(
  "too_many_rows",
  `The event has over ${intakeLimits.rowsPerEventMax} rows.`,
);
export const notUtf8: Refusal = refusal("not_json", "The message is not valid UTF-8.");
export const unknownQuery: Refusal = refusal("unknown_query", "The message is for a query that has no query file.");
