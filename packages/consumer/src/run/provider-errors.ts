/** A failure of a service that the handler called, which says nothing against the changes that it was given. */
export interface ProviderFault {
  /** `rate_limited` is a 429. `unavailable` is a 5xx, or a connection that failed. */
  readonly kind: "rate_limited" | "unavailable";
  /** The wait that the service asked for, from 0 to an hour. */
  readonly retryAfterMs?: number | undefined;
}

const retryAfterMsMax = 3_600_000;
/** Ends the search of an error whose causes are circular, or are made without end. */
const errorsReadMax = 64;

/** From Node's sockets and resolver, and from undici, which is its `fetch`. */
const connectionCodes = new Set<unknown>([
  "ECONNREFUSED",
  "ECONNRESET",
  "ECONNABORTED",
  "EPIPE",
  "ETIMEDOUT",
  "EHOSTUNREACH",
  "EHOSTDOWN",
  "ENETUNREACH",
  "ENETDOWN",
  "ENOTFOUND",
  "EAI_AGAIN",
  "ERR_SOCKET_CONNECTION_TIMEOUT",
  "UND_ERR_SOCKET",
  "UND_ERR_CONNECT_TIMEOUT",
  "UND_ERR_HEADERS_TIMEOUT",
  "UND_ERR_BODY_TIMEOUT",
]);

/** gRPC's DEADLINE_EXCEEDED and UNAVAILABLE, as Dapr's SDK throws them. */
const grpcCodes = new Set<unknown>([4, 14]);

/**
 * Reads what a handler threw, and the errors that it wraps, outermost first. Frameworks are known by the shape of
 * their errors, since none of them need be installed. Never throws.
 */
export function providerFaultOf(error: unknown, nowMs: number): ProviderFault | undefined {
  const errors = [error];
  for (const [index, each] of errors.entries()) {
    if (index === errorsReadMax) break;
    const kind = kindOf(each);
    if (kind === "rate_limited" || kind === "unavailable") {
      // A gateway's error has the status, and the error that it wraps has the headers.
      const retryAfterMs = retryAfterOf(each, nowMs) ?? retryAfterOf(fieldOf(each, "cause"), nowMs);
      return retryAfterMs === undefined ? { kind } : { kind, retryAfterMs };
    }
    if (kind === undefined) errors.push(...wrappedBy(each));
  }
  return undefined;
}

/** `refused` is any other 4xx: the service is up and would not take this request, whatever happened before. */
function kindOf(error: unknown): ProviderFault["kind"] | "refused" | undefined {
  const status = statusOf(error) ?? statusOf(fieldOf(error, "response"));
  if (status === 429) return "rate_limited";
  if (status !== undefined && status >= 500) return "unavailable";
  if (isConnectionFailure(error)) return "unavailable";
  return status === undefined ? undefined : "refused";
}

function statusOf(error: unknown): number | undefined {
  return [fieldOf(error, "status"), fieldOf(error, "statusCode")].find(
    (status): status is number => typeof status === "number" && status >= 400 && status <= 599,
  );
}

function isConnectionFailure(error: unknown): boolean {
  const code = fieldOf(error, "code");
  if (connectionCodes.has(code)) return true;
  if (grpcCodes.has(code) && typeof fieldOf(error, "details") === "string") return true;
  // The first is from `AbortSignal.timeout()` and from LangChain. The openai client's has no code and no name.
  return (
    fieldOf(error, "name") === "TimeoutError" ||
    fieldOf(fieldOf(error, "constructor"), "name") === "APIConnectionTimeoutError"
  );
}

function wrappedBy(error: unknown): unknown[] {
  // The AI SDK's RetryError also lists its earlier tries, but only the last says how things stand.
  const lastError = fieldOf(error, "lastError");
  if (lastError !== undefined) return [lastError];
  // OpenAI Agents keeps what a tool threw in `error`.
  const wrapped = [fieldOf(error, "cause"), fieldOf(error, "error")];
  const errors = fieldOf(error, "errors");
  for (let index = 0; index < errorsReadMax && fieldOf(errors, index) !== undefined; index++) {
    wrapped.push(fieldOf(errors, index));
  }
  return wrapped.filter((each) => each !== undefined);
}

function retryAfterOf(error: unknown, nowMs: number): number | undefined {
  const headers =
    fieldOf(error, "responseHeaders") ?? fieldOf(error, "headers") ?? fieldOf(fieldOf(error, "response"), "headers");
  const retryAfter = headerOf(headers, "retry-after");
  const waitMs = [
    amountOf(headerOf(headers, "retry-after-ms")),
    amountOf(retryAfter) * 1_000,
    dateOf(retryAfter) - nowMs,
    // LangChain puts here what it found in the error's message.
    amountOf(fieldOf(error, "retryAfterMs")),
  ].find((each) => !Number.isNaN(each));
  return waitMs === undefined ? undefined : Math.min(Math.max(0, Math.ceil(waitMs)), retryAfterMsMax);
}

/** NaN unless it is a number that is not negative, or the text of one. */
function amountOf(value: unknown): number {
  if (typeof value === "number") return value >= 0 ? value : Number.NaN;
  return typeof value === "string" && /^\d+(\.\d+)?$/.test(value.trim()) ? Number(value) : Number.NaN;
}

/** NaN unless it has a time of day, since `Date.parse` finds a date in almost any text. HTTP's dates are in GMT. */
function dateOf(value: unknown): number {
  if (typeof value !== "string" || !/\d\d:\d\d:\d\d/.test(value)) return Number.NaN;
  const text = value.trim();
  return Date.parse(/(GMT|UTC|Z|[+-]\d\d:?\d\d)$/.test(text) ? text : `${text.replace(/(?<=\d)T/, " ")} GMT`);
}

/** Reads a `Headers`, or an object whose names are in any letter case. */
function headerOf(headers: unknown, name: string): unknown {
  try {
    const get = fieldOf(headers, "get");
    if (typeof get === "function") return get.call(headers, name);
    return Object.entries(Object(headers)).find(([each]) => each.toLowerCase() === name)?.[1];
  } catch {
    return undefined;
  }
}

/** Anything can be thrown, such as a proxy, or an object whose getters throw. */
function fieldOf(value: unknown, name: string | number): unknown {
  if (typeof value !== "object" && typeof value !== "function") return undefined;
  try {
    return (value as Record<string | number, unknown> | null)?.[name] ?? undefined;
  } catch {
    return undefined;
  }
}
