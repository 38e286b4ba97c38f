/**
 * - `invalid_json`: the text or value is not JSON.
 * - `too_deep`: arrays and objects nest past the limit.
 * - `invalid_message`: the document breaks a rule of the protocol.
 * - `wrong_router`: a valid catalog came from a router other than the expected one.
 */
export type ContractErrorCode = "invalid_json" | "too_deep" | "invalid_message" | "wrong_router";

/** Says where a document is wrong and why. It holds no value from the document, so it is safe to log. */
export class ContractError extends Error {
  override readonly name = "ContractError";
  readonly code: ContractErrorCode;
  /** A JSON Pointer made of declared field names, array indexes and a column's name; `""` is the whole document. */
  readonly path: string;
  /** A JSON Schema keyword such as `required`, or a rule that schemas cannot state, such as `eventId`. */
  readonly rule: string;

  constructor(code: ContractErrorCode, fault: { path?: string; rule: string; problem: string }) {
    super(`${fault.path || "The document"} ${fault.problem} (rule: ${fault.rule}).`);
    this.code = code;
    this.path = fault.path ?? "";
    this.rule = fault.rule;
  }
}
