import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";
import { Child } from "./child.ts";
import { daprProgram } from "./programs.ts";
import { freePort, type Scope } from "./scope.ts";

export type Metadata = Readonly<Record<string, string>>;

export interface Component {
  readonly name: string;
  readonly type: string;
  readonly metadata?: Metadata;
  readonly namespace?: string;
  /** The only app IDs that load it. */
  readonly scopes?: readonly string[];
}

/** A server that Dapr can use for pub/sub. */
export interface Broker {
  pubsub(name: string, metadata?: Metadata): Component;
  /** Everything that the topic holds, in order, read from the server itself. */
  messages(topic: string): Promise<string[]>;
}

/** A server that Dapr can use for state. */
export interface Store {
  stateStore(name: string, metadata?: Metadata): Component;
}

export interface SidecarOptions {
  readonly appId: string;
  /** The default is `default`. */
  readonly namespace?: string;
  /** Leave it out for a sidecar with no app. */
  readonly appPort?: number;
  readonly components: readonly Component[];
  /** The `spec` of a Resiliency resource. */
  readonly resiliency?: object;
  /** A whole Resiliency resource, used unless `resiliency` is given. */
  readonly resiliencyResource?: object;
  /** Turns the sidecar's own metrics on. */
  readonly metricsPort?: number;
  /** More of the Configuration's `spec`. */
  readonly configuration?: object;
  /** Probes `/healthz` every second, and believes the first answer. */
  readonly appHealthChecks?: boolean;
  /** How many probes must fail in a row, if not one. */
  readonly appHealthThreshold?: number;
  /** Such as `16Mi`. */
  readonly maxBodySize?: string;
  readonly apiToken?: string;
  readonly appToken?: string;
  /** From `startPlacement`. */
  readonly placement?: string;
}

export interface Sidecar {
  readonly httpPort: number;
  readonly grpcPort: number;
  readonly url: string;
  readonly process: Child;
  /** Resolves once the sidecar has found its app and subscribed. */
  ready(): Promise<void>;
  /** Publishes as an ordinary app does, and throws unless the sidecar takes it. */
  publish(pubsubName: string, topic: string, body: string, contentType?: string): Promise<void>;
  kill(): Promise<void>;
  /** Kills it if it runs, and starts it on the same ports. */
  restart(): Promise<void>;
}

const nameDirectories = new WeakMap<Scope, string>();

/** Resolves once state and publishing work. Sidecars of one scope can invoke each other. */
export async function startSidecar(scope: Scope, options: SidecarOptions): Promise<Sidecar> {
  const program = await daprProgram("daprd");
  const [httpPort, grpcPort, internalPort] = [await freePort(), await freePort(), await freePort()];
  const url = `http://127.0.0.1:${httpPort}`;
  const args = flags({
    ...writeResources(scope, options),
    "app-id": options.appId,
    "app-port": options.appPort,
    "dapr-http-port": httpPort,
    "dapr-grpc-port": grpcPort,
    "dapr-internal-grpc-port": internalPort,
    "dapr-listen-addresses": "127.0.0.1",
    "dapr-internal-grpc-listen-address": "127.0.0.1",
    "enable-metrics": options.metricsPort !== undefined,
    "metrics-port": options.metricsPort,
    "max-body-size": options.maxBodySize,
    "placement-host-address": options.placement,
    ...(options.appHealthChecks && {
      "enable-app-health-check": true,
      "app-health-check-path": "/healthz",
      "app-health-probe-interval": 1,
      "app-health-threshold": options.appHealthThreshold ?? 1,
    }),
  });
  const env = {
    NAMESPACE: options.namespace ?? "default",
    DAPR_HOST_IP: "127.0.0.1",
    DAPR_API_TOKEN: options.apiToken,
    APP_API_TOKEN: options.appToken,
  };

  async function launch(): Promise<Child> {
    const child = new Child(scope, program, { args, env });
    await child.waitFor("its API", async () => (await fetch(`${url}/v1.0/healthz/outbound`)).ok);
    return child;
  }

  let child = await launch();
  return {
    httpPort,
    grpcPort,
    url,
    get process() {
      return child;
    },
    async ready() {
      await child.waitForLine("dapr initialized. Status: Running");
    },
    async publish(pubsubName, topic, body, contentType = "application/json") {
      const headers = { "content-type": contentType, ...(options.apiToken && { "dapr-api-token": options.apiToken }) };
      const path = `/v1.0/publish/${pubsubName}/${encodeURIComponent(topic)}`;
      const response = await fetch(url + path, { method: "POST", headers, body });
      if (!response.ok) throw new Error(`Publishing gave ${response.status}: ${await response.text()}`);
    },
    async kill() {
      await child.kill();
    },
    async restart() {
      await child.kill();
      child = await launch();
    },
  };
}

/** Returns its address. */
export async function startPlacement(scope: Scope): Promise<string> {
  const program = await daprProgram("placement");
  const [port, healthPort, raftPort] = [await freePort(), await freePort(), await freePort()];
  const args = flags({
    port,
    "listen-address": "127.0.0.1",
    "healthz-port": healthPort,
    "healthz-listen-address": "127.0.0.1",
    "initial-cluster": `dapr-placement-0=127.0.0.1:${raftPort}`,
    "enable-metrics": false,
  });
  const child = new Child(scope, program, { args });
  await child.waitFor("health", async () => (await fetch(`http://127.0.0.1:${healthPort}/healthz`)).ok);
  return `127.0.0.1:${port}`;
}

function flags(values: Record<string, string | number | boolean | undefined>): string[] {
  return Object.entries(values).flatMap(([name, value]) => (value === undefined ? [] : [`--${name}=${value}`]));
}

function writeResources(scope: Scope, options: SidecarOptions): { config: string; "resources-path": string } {
  const names = nameDirectories.get(scope) ?? scope.directory();
  nameDirectories.set(scope, names);
  const directory = scope.directory();
  const resources = join(directory, "resources");
  mkdirSync(resources);
  const write = (path: string, kind: string, name: string, spec: object, more: object = {}): void =>
    writeFileSync(path, stringify({ apiVersion: "dapr.io/v1alpha1", kind, metadata: { name }, spec, ...more }));
  for (const { name, type, metadata = {}, namespace, scopes } of options.components) {
    const entries = Object.entries(metadata).map(([key, value]) => ({ name: key, value }));
    const spec = { type, version: "v1", metadata: entries };
    write(join(resources, `component-${name}.yaml`), "Component", name, spec, {
      metadata: { name, namespace },
      scopes,
    });
  }
  const resiliency = join(resources, "resiliency.yaml");
  if (options.resiliency) write(resiliency, "Resiliency", "resiliency", options.resiliency);
  else if (options.resiliencyResource) writeFileSync(resiliency, stringify(options.resiliencyResource));
  const config = join(directory, "configuration.yaml");
  const configuration = { connectionString: join(names, "names.db") };
  const nameResolution = { component: "sqlite", version: "v1", configuration };
  write(config, "Configuration", "configuration", { nameResolution, ...options.configuration });
  return { config, "resources-path": resources };
}
