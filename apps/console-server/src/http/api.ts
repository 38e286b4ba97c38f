import { argumentsOf, CallError, type ConsoleApi, consoleRoutes, type Session } from "@drasi-agent-router/admin";
import { consoleRequests } from "@drasi-agent-router/admin/schemas";
import {
  type Clock,
  CodedError,
  describeError,
  type HttpRequest,
  type HttpResponse,
  jsonResponse,
  type Logger,
} from "@drasi-agent-router/runtime";
import { type Audited, AuditLog } from "./audit-log.ts";
import type { Asker, Handlers, OperationName } from "./handlers.ts";
import type { Sessions, Visitor } from "./sessions.ts";
import { SharedAnswers } from "./shared-answers.ts";
import type { SiteGuard } from "./site-guard.ts";

export interface ApiParts {
  readonly handlers: Handlers;
  readonly sessions: Sessions;
  readonly site: SiteGuard;
  readonly isEmbedded: boolean;
  readonly clock: Clock;
  readonly log: Logger;
}

interface Answered {
  readonly response: HttpResponse;
  readonly showsRows: boolean;
}

const operations = new Map(
  Object.entries(consoleRoutes).map(([name, { method, path }]) => [`${method} ${path}`, name as keyof ConsoleApi]),
);

/** The one way to a console operation. What each needs comes from the contract, so none can be without its guard. */
export class Api {
  readonly #parts: ApiParts;
  readonly #audit: AuditLog;
  readonly #shared: SharedAnswers<Answered>;

  constructor(parts: ApiParts) {
    this.#parts = parts;
    this.#audit = new AuditLog(parts.log, parts.clock);
    this.#shared = new SharedAnswers(parts.clock);
  }

  /** `path` is as the contract has it. Never rejects. */
  async answer(path: string, http: HttpRequest): Promise<HttpResponse> {
    const name = operations.get(`${http.method} ${path}`);
    if (!name) return jsonResponse(404, { code: "not_found", missing: "route", message: "No such route." });
    const visitor = this.#parts.sessions.visitorOf(http.headers);
    try {
      this.#guard(name, http, visitor);
      const request = argumentsOf(http, consoleRequests[name]) as object;
      if (name === "session") return this.#session(visitor);
      if (name === "signIn") return this.#signIn(request as ConsoleApi["signIn"]["request"], http);
      if (name === "signOut") return this.#signOut(http);
      const about = { visitor: visitor as Visitor, route: path, request };
      return await (consoleRoutes[name].access === "act" ? this.#act(name, about) : this.#look(name, about));
    } catch (error) {
      const { status, code, message } = refusalOf(error);
      if (status === 401 || status === 403 || status === 429) this.#audit.refused(path, status, visitor);
      if (status === 500)
        this.#parts.log.error({ route: path, error: describeError(error) }, "A console request failed.");
      return jsonResponse(status, { code, message });
    }
  }

  #guard(name: keyof ConsoleApi, http: HttpRequest, visitor: Visitor | undefined): void {
    const { site } = this.#parts;
    const { access } = consoleRoutes[name];
    const fault = site.hostFault(http.headers) ?? site.callerFault(http);
    if (fault) throw new CallError(403, { code: "forbidden", message: fault });
    if (access === "public") return;
    if (!visitor) throw new CallError(401, { code: "unauthorized", message: "Sign in first." });
    if (access !== "view" && visitor.role !== "admin") {
      throw new CallError(403, { code: "forbidden", message: "The view-only token shows no rows, and cannot act." });
    }
  }

  #session(visitor: Visitor | undefined, cookie?: string): HttpResponse {
    const { sessions, isEmbedded } = this.#parts;
    const session: Session = { role: visitor?.role ?? null, needs_token: sessions.needsToken, is_embedded: isEmbedded };
    return { ...jsonResponse(200, session), headers: cookie === undefined ? {} : { "set-cookie": cookie } };
  }

  #signIn({ token }: ConsoleApi["signIn"]["request"], { headers }: HttpRequest): HttpResponse {
    const { sessions } = this.#parts;
    if (!sessions.needsToken) return this.#session(sessions.visitorOf(headers));
    const { visitor, cookie } = sessions.signIn(token, headers);
    this.#audit.acted({ visitor, route: consoleRoutes.signIn.path, request: {} }, "ok");
    return this.#session(visitor, cookie);
  }

  #signOut({ headers }: HttpRequest): HttpResponse {
    const { sessions } = this.#parts;
    sessions.signOut(headers);
    return this.#session(sessions.visitorOf(headers));
  }

  async #act(name: OperationName, about: Audited): Promise<HttpResponse> {
    try {
      const { response } = await this.#call(name, about);
      this.#audit.acted(about, "ok");
      return response;
    } catch (error) {
      // It may have taken effect in part.
      this.#audit.acted(about, refusalOf(error).code);
      throw error;
    } finally {
      this.#shared.clear();
    }
  }

  async #look(name: OperationName, about: Audited): Promise<HttpResponse> {
    const key = JSON.stringify([name, about.visitor.role, about.request]);
    const { response, showsRows } = await this.#shared.get(key, () => this.#call(name, about));
    if (showsRows) this.#audit.looked(about);
    return response;
  }

  async #call(name: OperationName, { visitor, request }: Audited): Promise<Answered> {
    let showsRows = consoleRoutes[name].access === "rows";
    const asker: Asker = {
      seesRows: visitor.role === "admin",
      session: visitor.session,
      noteRows: () => void (showsRows = true),
    };
    const answer = await this.#parts.handlers[name](request as never, asker);
    return { response: jsonResponse(200, answer), showsRows };
  }
}

function refusalOf(error: unknown): { status: number; code: string; message: string } {
  if (error instanceof CallError) return error;
  if (!(error instanceof CodedError)) {
    return { status: 500, code: "internal", message: "The request failed. See the console's log." };
  }
  return { status: error.code === "not_found" ? 404 : 422, code: error.code, message: error.message };
}
