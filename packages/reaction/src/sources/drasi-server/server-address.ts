import { ConfigError } from "@drasi-agent-router/runtime";

export interface ServerAddress {
  /** The instance's ID as the URL has it. It is empty for the server's default instance. */
  readonly instance: string;
  urlOf(queryId: string, endpoint: "attach" | "results"): string;
}

/**
 * Takes a server's URL, or an instance's, which ends in `/api/v1/instances/<id>`. Throws a `ConfigError`, which does
 * not quote the address, since that may hold a password.
 */
export function serverAddress(address: string): ServerAddress {
  const base = address.trim();
  if (!/^https?:\/\/[^\s?#@]+$/i.test(base) || !URL.canParse(base)) {
    throw new ConfigError(
      "--drasi-server (drasiServer) must be a plain http or https URL, such as http://127.0.0.1:8080.",
    );
  }
  const [, root, path = ""] = /^(.*?)(?:\/api\/v1(\/.*)?)?$/.exec(base.replace(/\/+$/, "")) ?? [];
  const instance = /^\/instances\/([^/]+)$/.exec(path)?.[1] ?? "";
  if (path !== "" && instance === "") {
    throw new ConfigError("--drasi-server (drasiServer) may have nothing after /api/v1 but /instances/<id>.");
  }
  return {
    instance,
    urlOf: (queryId, endpoint) => `${root}/api/v1${path}/queries/${encodeURIComponent(queryId)}/${endpoint}`,
  };
}
