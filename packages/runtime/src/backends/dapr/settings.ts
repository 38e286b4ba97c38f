import { ConfigError } from "../../errors.ts";
import { knownOptions } from "../../known-options.ts";
import { checkedPort } from "../http-host.ts";

export interface DaprOptions {
  /** The pub/sub component to use where a subscription or a publish names no other. */
  readonly pubsubName: string;
  /**
   * By an agent's inbox, a pub/sub component that only that agent reads. A component's workers are its own, so the
   * agent's full journal then holds back no other agent, and does not fail `/healthz`.
   */
  readonly pubsubNameByTopic?: Readonly<Record<string, string>> | undefined;
  /** A state store component that has ETags. */
  readonly stateStoreName: string;
  /** The sidecar's `--app-port`. */
  readonly port: number;
  /** The address to listen on. The default, 127.0.0.1, is all that the sidecar needs. */
  readonly host?: string | undefined;
  /** The sidecar's HTTP port. The default is `DAPR_HTTP_PORT`, then 3500. */
  readonly daprPort?: number | undefined;
  /** The sidecar's gRPC port, which makes bulk publishing cheaper. The default is `DAPR_GRPC_PORT`, then none. */
  readonly daprGrpcPort?: number | undefined;
  /** Sent to the sidecar. The default is `DAPR_API_TOKEN`. */
  readonly apiToken?: string | undefined;
  /** Demanded of callers. The default is `APP_API_TOKEN`. */
  readonly appToken?: string | undefined;
  /** Set to false for a component whose topics are scoped by `{namespace}`, which Dapr 1.14's bulk publish ignores. */
  readonly bulk?: boolean | undefined;
  /** The broker's limit on a message, if it is not the usual one for its type. A refusal of a larger one is `too_large`. */
  readonly messageBytesMax?: number | undefined;
  /**
   * The most deliveries that the sidecar gathers for one call to an agent, from 1 to 1,000. The default is 64.
   * Set it to 1 for a component that has one worker, where each delivery would wait in vain for others.
   */
  readonly inboxBatchSize?: number | undefined;
  /** How long a start waits for the sidecar. The default is 60,000. */
  readonly sidecarWaitMs?: number | undefined;
  /** The default is `process.env`. */
  readonly env?: Readonly<Record<string, string | undefined>> | undefined;
}

export interface DaprSettings {
  readonly origin: string;
  readonly grpcOrigin: string | undefined;
  readonly port: number;
  readonly inboxBatchSize: number;
  readonly apiToken: string | undefined;
  readonly appToken: string | undefined;
}

const refuseUnknownOptions = knownOptions<DaprOptions>("dapr", {
  pubsubName: true,
  pubsubNameByTopic: true,
  stateStoreName: true,
  port: true,
  host: true,
  daprPort: true,
  daprGrpcPort: true,
  apiToken: true,
  appToken: true,
  bulk: true,
  messageBytesMax: true,
  inboxBatchSize: true,
  sidecarWaitMs: true,
  env: true,
});

export function daprSettings(options: DaprOptions): DaprSettings {
  refuseUnknownOptions(options);
  const { env = process.env, messageBytesMax = 1, inboxBatchSize = 64 } = options;
  if (!Number.isSafeInteger(messageBytesMax) || messageBytesMax < 1) {
    throw new ConfigError("messageBytesMax must be a whole number from 1 up.");
  }
  if (!Number.isInteger(inboxBatchSize) || inboxBatchSize < 1 || inboxBatchSize > 1_000) {
    throw new ConfigError("inboxBatchSize must be a whole number from 1 to 1000.");
  }
  for (const name of ["pubsubName", "stateStoreName"] as const) {
    if (!/^\S+$/.test(options[name] ?? "")) {
      throw new ConfigError(`${name} must name a Dapr component, with no whitespace.`);
    }
  }
  if (!Object.values(options.pubsubNameByTopic ?? {}).every(isOtherComponent)) {
    throw new ConfigError("pubsubNameByTopic must give each topic a Dapr component other than pubsubName.");
  }
  function isOtherComponent(name: unknown): boolean {
    return typeof name === "string" && /^\S+$/.test(name) && name !== options.pubsubName;
  }
  function originOf(option: "daprPort" | "daprGrpcPort", variable: string): string | undefined {
    const [name, port] = options[option] === undefined ? [variable, env[variable]?.trim()] : [option, options[option]];
    return port === undefined || port === "" ? undefined : `http://127.0.0.1:${checkedPort(name, Number(port), 1)}`;
  }
  return {
    origin: originOf("daprPort", "DAPR_HTTP_PORT") ?? "http://127.0.0.1:3500",
    grpcOrigin: originOf("daprGrpcPort", "DAPR_GRPC_PORT"),
    port: checkedPort("port", options.port, 0),
    inboxBatchSize,
    apiToken: checkedToken("apiToken or DAPR_API_TOKEN", options.apiToken ?? env.DAPR_API_TOKEN),
    appToken: checkedToken("appToken or APP_API_TOKEN", options.appToken ?? env.APP_API_TOKEN),
  };
}

/** The sidecar keeps a stray newline in its own copy, so trimming ours would only hide why the two disagree. */
function checkedToken(name: string, token: string | undefined): string | undefined {
  if (!token) return undefined;
  if (/^[ -~]+$/.test(token) && token === token.trim()) return token;
  throw new ConfigError(`${name} must be printable ASCII, with no newline or space at either end.`);
}
