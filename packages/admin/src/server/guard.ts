import { isUtf8 } from "node:buffer";
import { ContractError } from "@drasi-agent-router/contracts";
import {
  AdminError,
  CodedError,
  ConfigError,
  callerOf,
  describeIssue,
  type HttpRequest,
  type HttpResponse,
  jsonResponse,
  type Logger,
  type Route,
  StorageError,
  secretMatcher,
} from "@drasi-agent-router/runtime";
import type { z } from "zod";

export interface AdminRoute {
  readonly method: "GET" | "POST";
  readonly path: `/admin/${string}`;
  /** Whether it works where there is no token. Any new route that shows rows or changes something must not. */
  readonly isOpen: boolean;
  readonly bodyBytesMax?: number;
  /** Resolves with the body of a 200. What it gives to `audit` is logged with the caller. */
  answer(request: HttpRequest, audit: (fields: Parameters<Logger["warn"]>[0]) => void): unknown;
}

export interface AdminAccess {
  /** If set, every route needs it as a bearer token. */
  readonly token: string | undefined;
  /** Only this machine can call, so all routes work without a token. */
  readonly isLocal: boolean;
  readonly log: Logger;
}

const statuses: Readonly<Record<string, number>> = {
  not_found: 404,
  forbidden: 403,
  no_history: 409,
  no_rows: 409,
  state_unavailable: 503,
};

/** The one way by which an admin route is mounted, so that none can be without its guard. */
export function guarded(routes: readonly AdminRoute[], { token, isLocal, log }: AdminAccess): Route[] {
  if (token !== undefined && !/^[!-~]+$/.test(token)) {
    throw new ConfigError("The admin token must be printable ASCII with no spaces, and must not be empty.");
  }
  const isToken = token === undefined ? undefined : secretMatcher(token);

  function refusal({ isOpen }: AdminRoute, { headers }: HttpRequest): HttpResponse | undefined {
    if (!isToken) {
      const message = "This route is off, since it shows rows or changes something and no admin token is set.";
      return isOpen || isLocal ? undefined : jsonResponse(403, { code: "forbidden", message });
    }
    if (isToken(/^bearer +(.*)$/i.exec(String(headers.authorization))?.[1] ?? "")) return undefined;
    const message = "Send the admin token as a bearer token.";
    return { ...jsonResponse(401, { code: "unauthorized", message }), headers: { "www-authenticate": "Bearer" } };
  }

  async function handle(route: AdminRoute, request: HttpRequest): Promise<HttpResponse> {
    const about = { audit: true, route: route.path, caller: callerOf(request) };
    try {
      const refused = refusal(route, request);
      if (refused) log.info({ ...about, status: refused.status }, "Refused an admin request.");
      // A warning, so that no usual log level hides it.
      const audit = (fields: object): void => log.warn({ ...about, ...fields }, "An operator acted.");
      return refused ?? jsonResponse(200, await route.answer(request, audit));
    } catch (error) {
      if (!(error instanceof CodedError || error instanceof ContractError)) throw error;
      const own = error instanceof CodedError ? error.code : "invalid_arguments";
      const code: string = error instanceof StorageError ? "state_unavailable" : own;
      return jsonResponse(statuses[code] ?? 422, { code, message: error.message });
    }
  }

  return routes.map((route) => ({ ...route, handle: (request) => handle(route, request) }));
}

/** A GET's query or a POST's JSON body, checked. The error names the field and never its value. */
export function argumentsOf<Arguments>(request: HttpRequest, schema: z.ZodType<Arguments>): Arguments {
  const { data, error } = schema.safeParse(
    request.method === "GET" ? Object.fromEntries(request.query) : jsonOf(request),
  );
  if (!error) return data;
  throw new AdminError("invalid_arguments", describeIssue(error, "The request"));
}

function jsonOf({ body }: HttpRequest): unknown {
  try {
    if (isUtf8(body)) return JSON.parse(body.toString());
  } catch {}
  throw new AdminError("invalid_arguments", "The body must be JSON in UTF-8.");
}
