import { unescape as percentDecoded } from "node:querystring";
import type { Readable } from "node:stream";
import getRawBody, { type RawBodyError } from "raw-body";
import { Agent, request } from "undici";
import { z } from "zod";

export interface Spend {
  readonly tokens?: number;
  readonly cost?: number;
}

export interface Answer {
  readonly status: number;
  readonly headers: object;
  readonly spend?: Spend;
  /** Why a spend that the answer may hold was not read. It quotes nothing of the answer. */
  readonly problem?: string;
}

const answerBytesMax = 64 * 1024;
/** The most whose billionths a number still counts exactly. */
const costMax = 9_000_000;
const spendSchema = z.strictObject({
  tokens: z.int().min(0).nullish(),
  cost: z.number().min(0).max(costMax).nullish(),
});

/** The receiver's side of a webhook. It follows no redirect, which would hand signed rows to another address. */
export class WebhookEndpoint {
  readonly #url: string;
  readonly #headers: Record<string, string> = { "content-type": "application/json" };
  /** The wake's signal is the only deadline. `fetch` would end a model's long turn after five minutes. */
  readonly #dispatcher = new Agent({ headersTimeout: 0, bodyTimeout: 0 });

  constructor(url: string) {
    const { origin, pathname, search, username, password } = new URL(url);
    this.#url = `${origin}${pathname}${search}`;
    if (username || password) {
      this.#headers.authorization = `Basic ${Buffer.from(percentDecoded(`${username}:${password}`)).toString("base64")}`;
    }
  }

  /** Rejects only if no status comes. A status stands, whatever becomes of the body after it. */
  async post(body: string, headers: Record<string, string>, signal: AbortSignal): Promise<Answer> {
    const response = await request(this.#url, {
      method: "POST",
      headers: { ...this.#headers, ...headers },
      body,
      signal,
      dispatcher: this.#dispatcher,
    });
    return { status: response.statusCode, headers: response.headers, ...(await readSpend(response.body)) };
  }
}

async function readSpend(body: Readable): Promise<Pick<Answer, "spend" | "problem">> {
  let text: string;
  try {
    text = await getRawBody(body, { limit: answerBytesMax, encoding: "utf8" });
  } catch (error) {
    body.on("error", () => {}).destroy();
    const isTooLong = (error as RawBodyError).type === "entity.too.large";
    return { problem: isTooLong ? `The answer is over ${answerBytesMax} bytes.` : "The answer was cut short." };
  }
  const given = spendIn(text);
  if (given === undefined) return {};
  const { data } = spendSchema.safeParse(given);
  if (!data) return { problem: `spend takes only tokens, a whole number from 0, and cost, from 0 to ${costMax}.` };
  const { tokens, cost } = data;
  return { spend: { ...(typeof tokens === "number" && { tokens }), ...(typeof cost === "number" && { cost }) } };
}

/** An answer need not be JSON: it may be empty, or a proxy's page. */
function spendIn(text: string): unknown {
  try {
    return JSON.parse(text)?.spend ?? undefined;
  } catch {
    return undefined;
  }
}
