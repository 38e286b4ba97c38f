import type { Subscriber } from "@drasi-agent-router/contracts";
import { callerOf, type HttpRequest } from "@drasi-agent-router/runtime";
import type { QueryConfig } from "./catalog.ts";
import { RuleError } from "./rules/rule.ts";

/** `local` is this process or this machine, which can reach the store anyway. `unknown` came past the sidecar. */
export type Caller = "local" | "unknown" | { readonly appId: string; readonly namespace: string | undefined };

export function identify(request: Pick<HttpRequest, "headers">, backend: { readonly isLocal: boolean }): Caller {
  const appId = callerOf(request);
  if (appId === undefined) return backend.isLocal ? "local" : "unknown";
  // A caller's own copy of the header is forwarded beside the sidecar's, and the two come out joined by a comma.
  return appId.includes(",") ? "unknown" : { appId, namespace: request.headers["dapr-caller-namespace"]?.toString() };
}

export function isAllowed(config: QueryConfig | undefined, appId: string): boolean {
  return config?.allow?.includes(appId) ?? true;
}

export function maySee(caller: Caller, config: QueryConfig): boolean {
  return caller === "local" || config.allow === undefined || (caller !== "unknown" && isAllowed(config, caller.appId));
}

/** Dapr names the caller's namespace only from 1.16. */
export function requireOwnApp(caller: Caller, { app_id, namespace }: Subscriber): void {
  if (caller === "local") return;
  if (caller !== "unknown" && caller.appId === app_id && (caller.namespace ?? namespace) === namespace) return;
  throw new RuleError("invalid_arguments", "A caller may manage only the rules of its own Dapr app ID.");
}
