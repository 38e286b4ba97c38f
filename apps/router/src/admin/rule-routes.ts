import { isUtf8 } from "node:buffer";
import { type AdminRoute, routerRoute } from "@drasi-agent-router/admin";
import { parse, Subscriber } from "@drasi-agent-router/contracts";
import type { HttpRequest } from "@drasi-agent-router/runtime";
import { identify, requireOwnApp } from "../access.ts";
import { pythonDocument } from "../rules/python-rules.ts";
import { RuleError, subscriberKey } from "../rules/rule.ts";
import type { RuleBook } from "../rules/rule-book.ts";
import type { RouterParts } from "./router-parts.ts";

const subscriberFields = ["namespace", "app_id", "agent_name"] as const;

/** The three admin routes of the protocol. */
export function ruleRoutes(
  { routerId, rules, backend }: RouterParts,
  { restrictCallers }: { restrictCallers: boolean },
): AdminRoute[] {
  function subscriberOf(request: HttpRequest, value: unknown): Subscriber {
    const subscriber = parse(Subscriber, value);
    if (restrictCallers) requireOwnApp(identify(request, backend), subscriber);
    return subscriber;
  }
  return [
    routerRoute("rules", async (request) => {
      const document = pythonDocument(routerId, await rules.listConfirmed(filterOf(request)));
      return { router_id: routerId, view: "routing_snapshot", rules: document.rules };
    }),
    routerRoute("removeRule", async (request, audit) => {
      const body = fieldsOf(request, ["query_id", "subscriber"]);
      const rule = { queryId: queryIdOf(body.query_id), subscriber: subscriberOf(request, body.subscriber) };
      const removed = await rules.remove(rule);
      audit({ queryId: rule.queryId, agent: subscriberKey(rule.subscriber), removed });
      return { removed };
    }),
    routerRoute("removeRules", async (request, audit) => {
      const subscriber = subscriberOf(request, fieldsOf(request, ["subscriber"]).subscriber);
      const count = await rules.removeAll(subscriber);
      audit({ agent: subscriberKey(subscriber), count });
      return { removed_count: count };
    }),
  ];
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
