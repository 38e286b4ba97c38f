import { generateKeyPairSync, randomUUID } from "node:crypto";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Agent, request } from "undici";
import { parseAllDocuments } from "yaml";
import { Child, eventually, freePort } from "../support/index.ts";
import { daprDefinitions, serverProgram } from "../support/programs.ts";

export const resourcesOf = (text) => parseAllDocuments(text, { version: "1.1" }).flatMap((each) => each.toJS() ?? []);

async function startEtcd(scope) {
  const [url, peerUrl] = [`http://127.0.0.1:${await freePort()}`, `http://127.0.0.1:${await freePort()}`];
  const args = [
    `--data-dir=${scope.directory()}`,
    `--listen-client-urls=${url}`,
    `--advertise-client-urls=${url}`,
    `--listen-peer-urls=${peerUrl}`,
    `--initial-advertise-peer-urls=${peerUrl}`,
    `--initial-cluster=default=${peerUrl}`,
    "--unsafe-no-fsync",
  ];
  const etcd = new Child(scope, await serverProgram("etcd"), { args });
  await etcd.waitFor("health", async () => (await fetch(`${url}/health`)).ok, { withinMs: 120_000 });
  return url;
}

async function startProcess(scope) {
  const program = await serverProgram("kube-apiserver", "kubernetes-server");
  const [folder, port, token] = [scope.directory(), await freePort(), randomUUID()];
  const [tokens, key] = [join(folder, "tokens.csv"), join(folder, "signing.key")];
  writeFileSync(tokens, `${token},test,1,system:masters\n`);
  const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  writeFileSync(key, privateKey.export({ type: "pkcs1", format: "pem" }));
  const args = [
    `--etcd-servers=${await startEtcd(scope)}`,
    "--bind-address=127.0.0.1",
    "--advertise-address=127.0.0.1",
    // The reconciler refuses a loopback address, and no pod will need the server's Service.
    "--endpoint-reconciler-type=none",
    `--secure-port=${port}`,
    `--cert-dir=${folder}`,
    `--token-auth-file=${tokens}`,
    "--authorization-mode=RBAC",
    `--service-account-key-file=${key}`,
    `--service-account-signing-key-file=${key}`,
    "--service-account-issuer=https://127.0.0.1",
    "--service-cluster-ip-range=10.0.0.0/24",
  ];
  const child = new Child(scope, program, { args });
  const readCertificate = () =>
    /^[^]*END CERTIFICATE[^]*END CERTIFICATE-+/.exec(readFileSync(join(folder, "apiserver.crt"), "utf8"));
  const [ca] = await child.waitFor("a certificate", () => readCertificate() ?? false, { withinMs: 120_000 });
  const dispatcher = new Agent({ connect: { ca } });
  scope.defer(() => dispatcher.destroy());

  async function call(method, path, { type = "application/json", body }: { type?: string; body?: string } = {}) {
    const headers = { authorization: `Bearer ${token}`, "content-type": type };
    const response = await request(`https://127.0.0.1:${port}${path}`, { method, headers, body, dispatcher });
    const text = await response.body.text();
    if (response.statusCode >= 300) throw new Error(`HTTP ${response.statusCode} for ${path}: ${text}`);
    return text.startsWith("{") ? JSON.parse(text) : text;
  }
  await child.waitFor("readiness", () => call("GET", "/readyz"), { withinMs: 240_000 });
  return call;
}

/** A real API server and etcd on loopback, with Dapr's resource definitions. It has no node, so no pod runs. */
export async function startApiServer(scope) {
  const call = await startProcess(scope);
  const strictly = "?fieldManager=test&fieldValidation=Strict";

  async function pathOf({ apiVersion, kind, metadata: { namespace, name } }) {
    const root = apiVersion === "v1" ? "/api/v1" : `/apis/${apiVersion}`;
    const served = (await call("GET", root)).resources.find((each) => each.kind === kind && !each.name.includes("/"));
    if (!served) throw new Error(`The server has no ${kind} in ${apiVersion}.`);
    return `${root}${served.namespaced ? `/namespaces/${namespace}` : ""}/${served.name}/${name}`;
  }
  /** As `kubectl apply --server-side --validate=strict` does. Resolves with what was stored. */
  async function apply(resource, body = JSON.stringify(resource)) {
    return call("PATCH", `${await pathOf(resource)}${strictly}`, { type: "application/apply-patch+yaml", body });
  }

  const folder = await daprDefinitions();
  for (const definition of readdirSync(folder).flatMap((name) =>
    resourcesOf(readFileSync(join(folder, name), "utf8")),
  )) {
    // Some have an empty status, which an apply may not set.
    await apply({ ...definition, status: undefined });
    const { group, names, versions } = definition.spec;
    const apiVersion = `${group}/${versions[0].name}`;
    await eventually(() => pathOf({ apiVersion, kind: names.kind, metadata: {} }).catch(() => false));
  }
  return {
    apply,
    createNamespace: (name) => apply({ apiVersion: "v1", kind: "Namespace", metadata: { name } }),
    /** As `kubectl patch --type merge` does. */
    async merge(resource, patch) {
      const options = { type: "application/merge-patch+json", body: JSON.stringify(patch) };
      return call("PATCH", `${await pathOf(resource)}${strictly}`, options);
    },
  };
}
