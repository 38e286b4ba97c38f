import { type Environment, parseDatabaseAddress, sqlQueryOf } from "@drasi-agent-router/reaction";
import { type Backend, CodedError, ConfigError, type SidecarInspector } from "@drasi-agent-router/runtime";
import { type Catalog, loadCatalog } from "../catalog.ts";
import { type DaprSettings, readDaprSettings, readServeSettings, type ServeSettings } from "../environment.ts";
import { createRouter } from "../router.ts";
import { type Finding, failed, ok, warning } from "./finding.ts";
import { probeEtags, sendCanary } from "./probes.ts";
import {
  checkAppId,
  checkComponents,
  checkLossRisks,
  checkNamespace,
  checkRetries,
  checkSubscriptions,
} from "./sidecar-checks.ts";
import { examineSql } from "./sql-checks.ts";

export interface DoctorOptions {
  /** The router's own. */
  readonly environment: Environment;
  /** The folder of query files, if not the environment's. */
  readonly queries: string | undefined;
  readonly database?: string | undefined;
  /** The database was given for this router, unlike a `DATABASE_URL` that may be meant for another program. */
  readonly expectsSql?: boolean | undefined;
  /** There is no sidecar. That is also assumed if a query has `sql`, or is expected to, and `PubsubName` is not set. */
  readonly isEmbedded?: boolean | undefined;
  /** Where the sidecar really runs, if that is known. */
  readonly namespace: string | undefined;
  readonly sendsCanary: boolean;
  /** Opens no connection until one is used. */
  readonly connect: (settings: DaprSettings) => { backend: Backend; sidecar: SidecarInspector };
}

interface DaprTarget extends ReturnType<DoctorOptions["connect"]> {
  readonly settings: DaprSettings;
  readonly serving: ServeSettings;
  readonly catalog: Catalog;
}

/** Gives each finding as it is made. A check that an earlier failure makes pointless is left out. */
export async function* examine(options: DoctorOptions): AsyncGenerator<Finding> {
  let target: DaprTarget | { readonly catalog: Catalog };
  try {
    target = configureEmbedded(options) ?? configure(options);
  } catch (error) {
    if (!(error instanceof ConfigError)) throw error;
    const isLocal =
      options.isEmbedded || ((options.queries !== undefined || options.expectsSql) && !options.environment.PubsubName);
    const place = isLocal ? "" : " in the Reaction's properties or queries";
    yield failed("configuration", error.message, `Correct it${place}, then run doctor again for the other checks.`);
    return;
  }
  const { catalog } = target;
  const onDapr = "sidecar" in target ? target : undefined;
  try {
    const addQuery = onDapr ? "List one in the Reaction." : "Add a file to the folder.";
    yield catalog.size > 0
      ? ok("configuration", `The variables and the query files (${catalog.size}) are valid.`)
      : warning("configuration", "There are no queries, so no agent can subscribe.", addQuery);
    if (options.expectsSql && ![...catalog.values()].some(sqlQueryOf)) {
      yield warning("database", "No query has sql, so the database is not used.", "Add sql and key to a query's file.");
    }
    yield* examineSql(options.database, catalog);
    if (!onDapr) return;
    yield* checkAccess(onDapr.serving, options.environment);
    yield* examineSidecar(onDapr, options);
  } finally {
    await onDapr?.backend.close();
  }
}

/** Gives nothing for a router that runs on Dapr. */
function configureEmbedded({
  environment,
  queries,
  database,
  expectsSql,
  isEmbedded,
}: DoctorOptions): { catalog: Catalog } | undefined {
  const queryConfigPath = queries ?? environment.QueryConfigPath;
  if (environment.PubsubName && !isEmbedded) return undefined;
  if (!queryConfigPath && expectsSql)
    throw new ConfigError("--database needs --queries DIR, the folder of query files.");
  if (!queryConfigPath) return undefined;
  const { configs: catalog } = loadCatalog({ queryConfigPath });
  const hasSql = [...catalog.values()].some(sqlQueryOf);
  if (!hasSql && !expectsSql && !isEmbedded) return undefined;
  if (hasSql) parseDatabaseAddress(database);
  readServeSettings(environment);
  return { catalog };
}

function configure({ environment, queries, database, connect }: DoctorOptions): DaprTarget {
  const settings = readDaprSettings(environment);
  const serving = readServeSettings(environment);
  const queryConfigPath = queries ?? settings.queryConfigPath;
  const { backend, sidecar } = connect(settings);
  // Never started: creating it makes every check that `serve` makes.
  createRouter({
    ...serving.operator,
    routerId: settings.routerId,
    outbox: serving.outbox,
    queryConfigPath,
    database,
    backend,
  });
  return { settings, serving, backend, sidecar, catalog: loadCatalog({ queryConfigPath }).configs };
}

function* checkAccess({ host = "127.0.0.1", operator }: ServeSettings, environment: Environment): Generator<Finding> {
  if (operator.adminToken === undefined) {
    yield warning("admin_token", "Any app that can invoke the router can list its rules.", "Set ADMIN_TOKEN.");
  }
  if (!/^(127\.[\d.]+|::1|localhost)$/i.test(host) && !environment.APP_API_TOKEN) {
    yield warning(
      "listen_address",
      `The router listens on ${host} with no APP_API_TOKEN, so whoever reaches its port can forge packed events.`,
      "Set APP_API_TOKEN for the router and its sidecar, or see that deploy/monitoring/network-policy.yaml is enforced.",
    );
  }
}

async function* examineSidecar(target: DaprTarget, options: DoctorOptions): AsyncGenerator<Finding> {
  const { settings, backend, sidecar, catalog } = target;
  const { routerId, inboundBroker, egressBroker, stateStoreName } = settings;
  const facts = await sidecar.facts().catch((error: CodedError) => error);
  if (facts instanceof CodedError) {
    const fix =
      facts.code === "unauthorized"
        ? "Set DAPR_API_TOKEN as it is set for the sidecar."
        : "Run doctor in the router's container, or set DAPR_HTTP_PORT. If the sidecar has exited, its log says why.";
    yield failed("sidecar", facts.message, fix);
    return;
  }
  yield ok("sidecar", `Dapr ${facts.version} answers.`);
  yield checkAppId(routerId, facts);
  yield checkNamespace(routerId, options.namespace);
  yield* checkComponents(settings, facts);
  yield* checkLossRisks(settings, facts);
  if (facts.brokers.includes(inboundBroker)) {
    yield checkSubscriptions([...catalog.keys()], inboundBroker, facts);
    yield checkRetries(await sidecar.retries(facts, inboundBroker), inboundBroker, facts);
  }
  if (facts.stores.includes(stateStoreName)) yield await probeEtags(backend);
  if (options.sendsCanary && facts.brokers.includes(egressBroker)) yield await sendCanary(backend, routerId);
}
