import { isUtf8 } from "node:buffer";
import { agentInboxTopic, parse, Subscriber } from "@drasi-agent-router/contracts";
import { type HttpRequest, jsonResponse, type Route } from "@drasi-agent-router/runtime";
import { type Rule, RuleError, unpackOperations } from "./rules/rule.ts";
import type { RuleBook } from "./rules/rule-book.ts";
import { failureOf } from "./tools.ts";

const subscriberFields = ["namespace", "app_id", "agent_name"] as const;

export function adminRoutes({ routerId, rules }: { routerId: string; rules: RuleBook }): Route[] {
  return [
    adminRoute("GET", "/admin/rules", async (request) => ({
      router_id: routerId,
      view: "routing_snapshot",
      rules: sorted(await rules.listConfirmed(filterOf(request))).map((rule) => ({
        query_id: rule.queryId,
        operations: unpackOperations(rule.operations),
        subscriber: rule.subscriber,
        subscription_incarnation: rule.incarnation,
        topic_name: agentInboxTopic(routerId, rule.subscriber),
      })),
    })),
    adminRoute("POST", "/admin/rules/remove", async (request) => {
      const body = fieldsOf(request, ["query_id", "subscriber"]);
      const rule = { queryId: queryIdOf(body.query_id), subscriber: parse(Subscriber, body.subscriber) };
      return { removed: await rules.remove(rule) };
    }),
    adminRoute("POST", "/admin/subscribers/remove-rules", async (request) => {
      const { subscriber } = fieldsOf(request, ["subscriber"]);
      return { removed_count: await rules.removeAll(parse(Subscriber, subscriber)) };
    }),
  ];
}

function adminRoute(method: Route["method"], path: string, answer: (request: HttpRequest) => unknown): Route {
  return {
    method,
    path,
    async handle(request) {
      try {
        return jsonResponse(200, await answer(request));
      } catch (error) {
        const failure = failureOf(error);
        return jsonResponse(failure.code === "state_unavailable" ? 503 : 422, failure);
      }
    },
  };
}

function filterOf({ query, url }: HttpRequest): Parameters<RuleBook["list"]>[0] {
  const { query_id: queryId, ...subscriber } = Object.fromEntries(query);
  const names = Object.keys(subscriber);
  const isWhole = names.length === subscriberFields.length && subscriberFields.every((name) => names.includes(name));
  if ((names.length > 0 && !isWhole) || new Set(query.keys()).size < query.size) {
    throw invalid("The filters are query_id, and namespace, app_id and agent_name together, each at most once.");
  }
  try {
    // `URLSearchParams` replaces bytes that are not UTF-8, and would then match another name.
    decodeURIComponent(url);
  } catch {
    throw invalid("Filters must be percent-encoded UTF-8.");
  }
  return {
    queryId: queryId === undefined ? undefined : queryIdOf(queryId),
    subscriber: isWhole ? parse(Subscriber, subscriber) : undefined,
  };
}

function fieldsOf({ body }: HttpRequest, names: readonly string[]): Record<string, unknown> {
  const fault = invalid(`The body must be a JSON object with exactly these fields: ${names.join(", ")}.`);
  let fields: Record<string, unknown>;
  try {
    fields = JSON.parse(body.toString()) ?? {};
  } catch {
    throw fault;
  }
  const given = Object.keys(fields);
  if (!isUtf8(body) || given.length !== names.length || !names.every((name) => given.includes(name))) throw fault;
  return fields;
}

function queryIdOf(value: unknown): string {
  if (typeof value === "string" && value !== "" && value.isWellFormed()) return value;
  throw invalid("query_id must be a non-empty string.");
}

function invalid(message: string): RuleError {
  return new RuleError("invalid_arguments", message);
}

function sorted(rules: Rule[]): Rule[] {
  return rules.sort(
    (a, b) =>
      byCodePoint(a.queryId, b.queryId) ||
      byCodePoint(a.subscriber.namespace, b.subscriber.namespace) ||
      byCodePoint(a.subscriber.app_id, b.subscriber.app_id) ||
      byCodePoint(a.subscriber.agent_name, b.subscriber.agent_name),
  );
}

/** The order of UTF-8 bytes. JavaScript's own differs from it past U+FFFF. */
function byCodePoint(a: string, b: string): number {
  if (a === b) return 0;
  let index = 0;
  while (a[index] === b[index]) index++;
  return (a.codePointAt(index) ?? -1) - (b.codePointAt(index) ?? -1);
}
