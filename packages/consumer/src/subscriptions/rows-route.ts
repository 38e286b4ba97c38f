import { ConfigError, describeError, type HttpResponse } from "@drasi-agent-router/runtime";
import { z } from "zod";
import type { AgentContext } from "../context.ts";
import { SubscriptionError } from "../subscription-error.ts";

const refusal = z.object({
  code: z.enum(["no_rows", "no_history", "unknown_query", "invalid_arguments", "rows_not_ready"]),
  message: z.string(),
});

/** Calls a router's `POST /rows`, which serves current rows and history, and words its failures. */
export class RowsRoute {
  readonly #context: AgentContext;
  readonly #subject: "rows" | "history";

  constructor(context: AgentContext, subject: "rows" | "history") {
    this.#context = context;
    this.#subject = subject;
  }

  async post(request: object, timeoutMs: number): Promise<HttpResponse> {
    const { backend, routerId, subscriber } = this.#context;
    const body = JSON.stringify({ ...request, subscriber });
    try {
      return (await backend.postToRouter?.({ routerId, path: "/rows", body, timeoutMs })) ?? { status: 404, body: "" };
    } catch (error) {
      throw error instanceof ConfigError ? error : this.#unreachable(describeError(error));
    }
  }

  /** Throws a `SubscriptionError` unless the response is the answer that was asked for. */
  check<Answer>(response: HttpResponse, schema: z.ZodType<Answer>): Answer {
    if (response.status !== 200) throw this.#failureOf(response);
    const { data } = schema.safeParse(jsonOf(response));
    if (data === undefined) throw this.#unreachable("its answer could not be read.");
    return data;
  }

  #failureOf(response: HttpResponse): SubscriptionError {
    const [router, subject] = [`The router "${this.#context.routerId}"`, this.#subject];
    if (lacksRoute(response)) {
      const fix = "It is Python's or an older one: run this version of drasi-agent-router as the router.";
      return new SubscriptionError(`no_${subject}`, `${router} serves no ${subject}. ${fix}`);
    }
    if (isForbiddenByDapr(response)) {
      const fix = "Allow POST /rows for this app in Dapr's access policy, as deploy/drasi/access-patch.yaml does.";
      return new SubscriptionError("invalid_arguments", `${router} may not be asked for ${subject}. ${fix}`);
    }
    const { data } = refusal.safeParse(jsonOf(response));
    if (!data) return this.#unreachable(`it answered HTTP ${response.status}.`);
    if (data.code === "rows_not_ready") return this.#unreachable(data.message);
    return new SubscriptionError(data.code, `${router} gave no ${subject}: ${data.message}`);
  }

  #unreachable(cause: string): SubscriptionError {
    const message = `The router "${this.#context.routerId}" gave no ${this.#subject}: ${cause}`;
    return new SubscriptionError("router_unreachable", message);
  }
}

export function lacksRoute(response: HttpResponse): boolean {
  return [404, 405].includes(response.status) && !refusal.safeParse(jsonOf(response)).success;
}

/** The route itself never answers 403. */
export function isForbiddenByDapr({ status }: HttpResponse): boolean {
  return status === 403;
}

function jsonOf({ body }: HttpResponse): unknown {
  try {
    return JSON.parse(body);
  } catch {
    return undefined;
  }
}
