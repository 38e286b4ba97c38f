import { ConfigError } from "@drasi-agent-router/runtime";

export type ServerUrls = (queryId: string, endpoint: "attach" | "results") => string;

/** Throws a `ConfigError`, which does not quote the address, since that may hold a password. */
export function serverUrls(address: string): ServerUrls {
  const base = address.trim();
  if (!/^https?:\/\/[^\s?#@]+$/i.test(base) || !URL.canParse(base)) {
    throw new ConfigError(
      "--drasi-server (drasiServer) must be a plain http or https URL, such as http://127.0.0.1:8080.",
    );
  }
  const root = base.replace(/(\/api\/v1)?\/*$/, "");
  return (queryId, endpoint) => `${root}/api/v1/queries/${encodeURIComponent(queryId)}/${endpoint}`;
}
