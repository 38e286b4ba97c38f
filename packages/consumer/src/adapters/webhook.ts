import { ContractError, encodeJson } from "@drasi-agent-router/contracts";
import { CodedError, ConfigError, describeIssue, type Logger } from "@drasi-agent-router/runtime";
import { pino } from "pino";
import { Webhook } from "standardwebhooks";
import { z } from "zod";
import { type ProviderFault, providerFaultOf } from "../run/provider-errors.ts";
import { GiveUp } from "../run/verdicts.ts";
import type { Resume, Wake } from "../wake.ts";
import { type Answer, type Spend, WebhookEndpoint } from "./webhook-endpoint.ts";

export interface WebhookOptions {
  /** An `http:` or `https:` URL. A user and a password in it are sent as Basic authentication. */
  readonly url: string | URL;
  /** At least 24 random bytes in base64, with or without `whsec_` before them. */
  readonly secret: string;
  /** The default writes warnings to standard error. */
  readonly log?: Logger;
}

type PostedWake = Wake<unknown> &
  Partial<Pick<Resume, "id" | "outcome" | "note" | "action" | "by">> & {
    report?(spend: Spend): void;
    readonly spendLeft?: Spend | undefined;
  };

const secretBytesMin = 24;
/** These say that the body is at fault, so sending it again cannot help. */
const refusals = new Set([400, 413, 422]);
/** After these the receiver cannot have seen the wake. */
const unsentCodes = new Set(["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN", "UND_ERR_CONNECT_TIMEOUT"]);
const nothingSpent: Spend = { tokens: 0, cost: 0 };

const urlRule = "must be an http: or https: URL";
const secretRule = `must be at least ${secretBytesMin} random bytes in base64. Make one with: openssl rand -base64 32`;
const optionsSchema = z.strictObject({
  url: z
    .union([z.string(), z.instanceof(URL).transform(String)], urlRule)
    .refine((url) => URL.canParse(url) && /^https?:$/.test(new URL(url).protocol), urlRule),
  secret: z
    .string(secretRule)
    .transform((secret) => secret.trim().replace(/^whsec_/, ""))
    .pipe(z.base64(secretRule).refine((text) => Buffer.byteLength(text, "base64") >= secretBytesMin, secretRule)),
  log: z
    .custom<Logger>((value) => typeof Object(value).warn === "function", "must be a logger")
    .default(() => pino({ level: "warn", base: null }, process.stderr)),
});

/** Its `status` marks it as an outage, whatever the receiver answered. It has no `cause`, which could hold the URL. */
class WebhookError extends CodedError<ProviderFault["kind"]> {
  readonly status: number;
  readonly retryAfterMs: number | undefined;

  constructor(message: string, { kind, retryAfterMs }: ProviderFault = { kind: "unavailable" }) {
    super(kind, message);
    this.status = kind === "rate_limited" ? 429 : 503;
    this.retryAfterMs = retryAfterMs;
  }
}

/** Makes an `onWake` or `onResume` that posts each wake, signed as Standard Webhooks has it, and ends when the receiver answers. */
export function webhook(options: WebhookOptions): (wake: PostedWake) => Promise<void> {
  const { data, error } = optionsSchema.safeParse(options);
  if (error) throw new ConfigError(`webhook: ${describeIssue(error)}`);
  const signer = new Webhook(data.secret);
  const endpoint = new WebhookEndpoint(data.url);
  return async (wake) => {
    const { queryId, idempotencyKey, traceparent, signal } = wake;
    const body = bodyOf(wake);
    // Each attempt is signed anew, since a receiver refuses a time that is more than a few minutes old.
    const now = new Date();
    const headers = {
      "webhook-id": idempotencyKey,
      "webhook-timestamp": String(Math.floor(now.getTime() / 1_000)),
      "webhook-signature": signer.sign(idempotencyKey, now, body),
      ...(traceparent && { traceparent }),
    };
    const answer = await endpoint.post(body, headers, signal).catch((failure: unknown) => {
      throw unanswered(failure, wake);
    });
    const spend = answer.spend ?? (isTurnedAway(answer.status) ? nothingSpent : undefined);
    if (spend) wake.report?.(spend);
    if (answer.problem) {
      data.log.warn({ queryId, idempotencyKey, problem: answer.problem }, "A webhook's spend could not be read.");
    }
    if (answer.status < 200 || answer.status > 299) throw failureOf(answer);
  };
}

/** The request never reached the receiver's own work, so a wrong secret or URL does not use up a cap. */
function isTurnedAway(status: number): boolean {
  return (status >= 300 && status <= 399) || [401, 403, 404, 405].includes(status);
}

function bodyOf(wake: PostedWake): string {
  const { routerId, queryId, idempotencyKey, attempt, instructions, changes, spendLeft } = wake;
  try {
    const { id, outcome, note, action, by } = wake;
    const resumed = { id, outcome, note, action, by };
    return encodeJson({ routerId, queryId, idempotencyKey, attempt, instructions, changes, spendLeft, ...resumed });
  } catch (error) {
    wake.report?.(nothingSpent);
    const fault = error instanceof ContractError ? ` ${error.message}` : "";
    throw new GiveUp(`A webhook's body must be JSON. Does the subscription's schema make a class?${fault}`);
  }
}

function unanswered(failure: unknown, wake: PostedWake): unknown {
  const { aborted, reason } = wake.signal;
  if (aborted)
    return reason?.name === "TimeoutError" ? new WebhookError("The webhook did not answer in time.") : reason;
  const code = String(Object(failure).code);
  // Otherwise each probe of a receiver that is down would be charged a whole reserve.
  if (unsentCodes.has(code)) wake.report?.(nothingSpent);
  return new WebhookError(
    `The webhook could not be reached, or hung up${/^[A-Z_\d]{1,64}$/.test(code) ? `: ${code}` : ""}.`,
  );
}

function failureOf({ status, headers }: Answer): Error {
  const answered = `The webhook answered ${status}.`;
  if (refusals.has(status)) return new GiveUp(answered);
  const fault = providerFaultOf({ status: status === 429 ? 429 : 503, headers }, Date.now());
  return new WebhookError(`${answered}${adviceOn(status)}`, fault);
}

function adviceOn(status: number): string {
  if (status === 401 || status === 403) return " Do both sides have the same secret, and the right time?";
  return status >= 300 && status <= 399 ? " A redirect is not followed: give the final URL." : "";
}
