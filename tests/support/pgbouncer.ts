import { writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { debianProgram } from "./programs.ts";
import { freePort, type Scope } from "./scope.ts";
import { unprivilegedDirectory } from "./unprivileged.ts";
import { Child } from "./child.ts";

/** Pools by transaction in front of a database, over a single connection to it. Gives the URL to use in its place. */
export async function startPgBouncer(scope: Scope, databaseUrl: string): Promise<string> {
  const program = await debianProgram("pgbouncer", "usr/sbin/pgbouncer");
  const libraries = await pgBouncerLibraries();
  const url = new URL(databaseUrl);
  const [cwd, port] = [unprivilegedDirectory(scope), await freePort()];
  const settings = [
    "[databases]",
    `* = host=${url.hostname} port=${url.port}`,
    "[pgbouncer]",
    "listen_addr = 127.0.0.1",
    `listen_port = ${port}`,
    "unix_socket_dir =",
    "auth_type = scram-sha-256",
    "auth_file = users",
    "pool_mode = transaction",
    "default_pool_size = 1",
    ...(process.getuid?.() === 0 ? ["user = nobody"] : []),
  ];
  writeFileSync(join(cwd, "pgbouncer.ini"), `${settings.join("\n")}\n`);
  writeFileSync(join(cwd, "users"), `"${url.username}" "${url.password}"\n`);
  const env = { LD_LIBRARY_PATH: libraries.map((path) => dirname(path)).join(":") };
  await new Child(scope, program, { args: ["pgbouncer.ini"], cwd, env }).waitForLine("process up");
  url.port = `${port}`;
  return url.href;
}

/** Unpacking a package does not bring what it depends on. */
async function pgBouncerLibraries(): Promise<string[]> {
  const folder = `usr/lib/${process.arch === "arm64" ? "aarch64" : "x86_64"}-linux-gnu`;
  return [
    await debianProgram("libc-ares2", `${folder}/libcares.so.2`),
    await debianProgram("libevent-2.1-7", `${folder}/libevent-2.1.so.7`),
  ];
}
