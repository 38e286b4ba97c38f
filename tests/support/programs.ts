import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync } from "node:fs";
import { homedir } from "node:os";
import { basename, delimiter, join } from "node:path";
import { promisify } from "node:util";
import { repositoryRoot } from "./child.ts";

const run = promisify(execFile);
const cache = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "drasi-agent-router");
const sidecarSources = ["go.mod", "go.sum", "daprd/main.go", "placement/main.go"];

function onPath(name: string): string | undefined {
  return (process.env.PATH ?? "")
    .split(delimiter)
    .map((directory) => join(directory, name))
    .find((path) => existsSync(path));
}

/** From the PATH, or built from `sidecar/`, which takes minutes the first time. */
export async function daprProgram(name: "daprd" | "placement"): Promise<string> {
  const sources = join(repositoryRoot, "sidecar");
  const hash = createHash("sha256");
  for (const file of sidecarSources) hash.update(readFileSync(join(sources, file)));
  const path = onPath(name) ?? join(cache, `sidecar-${hash.digest("hex").slice(0, 16)}`, name);
  if (existsSync(path)) return path;
  if (!onPath("go")) throw new Error(`These tests need ${name} on the PATH, or Go to build it.`);
  console.error(`Building ${path}`);
  // A build that is cut short leaves nothing under the real name.
  const partial = `${path}.${process.pid}`;
  await run("go", ["build", "-buildvcs=false", "-o", partial, `./${name}`], { cwd: sources });
  renameSync(partial, path);
  return path;
}

/** From the PATH, or installed from conda-forge, or else by apt-get. */
export async function serverProgram(name: string, packageName: string = name, under: string = cache): Promise<string> {
  const prefix = join(under, packageName);
  const find = (): string | undefined =>
    onPath(name) ?? [...debianPostgresPaths(name), join(prefix, "bin", name)].find((path) => existsSync(path));
  if (!find() && onPath("micromamba")) {
    mkdirSync(under, { recursive: true });
    await run("micromamba", [
      "create",
      "--yes",
      "--quiet",
      "--prefix",
      prefix,
      "--channel",
      "conda-forge",
      packageName,
    ]);
  } else if (!find() && onPath("apt-get") && process.getuid?.() === 0) {
    await run("apt-get", ["update", "-qq"]);
    await run("apt-get", ["install", "-qq", "--yes", "--no-install-recommends", packageName]);
  }
  const path = find();
  if (!path) throw new Error(`These tests need ${name} on the PATH, or micromamba to install it.`);
  return path;
}

/** Debian keeps PostgreSQL's server off the PATH, in a folder for each version. The newest comes first. */
function debianPostgresPaths(name: string): string[] {
  const root = "/usr/lib/postgresql";
  const versions = existsSync(root) ? readdirSync(root) : [];
  return versions.sort((a, b) => Number(b) - Number(a)).map((version) => join(root, version, "bin", name));
}

/** A program that refuses to run as root. For root it is installed outside the home folder, where others can read it. */
export function unprivilegedProgram(name: string, packageName: string): Promise<string> {
  return serverProgram(name, packageName, process.getuid?.() === 0 ? "/var/cache/drasi-agent-router" : cache);
}

/** Debian's build. It needs dozens of libraries, so it is installed and not merely unpacked. */
export async function chromiumProgram(): Promise<string> {
  if (!onPath("chromium") && onPath("apt-get") && process.getuid?.() === 0) {
    await run("apt-get", ["update", "-qq"]);
    await run("apt-get", ["install", "-qq", "--yes", "--no-install-recommends", "chromium", "fonts-liberation"]);
  }
  const path = onPath("chromium");
  if (!path) throw new Error("These tests need chromium on the PATH, or apt-get and root to install it.");
  return path;
}

/** conda-forge's prometheus has no promtool. */
export function promtoolProgram(): Promise<string> {
  return debianProgram("prometheus", "usr/bin/promtool");
}

/** From the PATH, or unpacked from Debian's package, which is not installed since that would start a server. */
export async function debianProgram(packageName: string, file: string): Promise<string> {
  const unpacked = join(cache, `${packageName}-deb`);
  const path = onPath(basename(file)) ?? join(unpacked, file);
  if (existsSync(path)) return path;
  if (!onPath("apt-get")) throw new Error(`These tests need ${basename(file)} on the PATH, or apt-get to fetch it.`);
  const partial = `${unpacked}.${process.pid}`;
  mkdirSync(partial, { recursive: true });
  if (process.getuid?.() === 0) await run("apt-get", ["update", "-qq"]);
  await run("apt-get", ["download", packageName], { cwd: partial });
  await run("sh", ["-c", "dpkg-deb -x *.deb . && rm *.deb"], { cwd: partial });
  renameSync(partial, unpacked);
  return path;
}

/** The folder of Dapr's resource definitions, from the Go module that `sidecar/` is built on. */
export async function daprDefinitions(): Promise<string> {
  if (!onPath("go")) throw new Error("These tests need Go, to fetch Dapr's resource definitions.");
  const args = ["mod", "download", "-json", "github.com/dapr/dapr"];
  const { stdout } = await run("go", args, { cwd: join(repositoryRoot, "sidecar") });
  return join(JSON.parse(stdout).Dir, "charts/dapr/crds");
}
