// Installs the packages in installed/ and links each into the checkout's node_modules, where the adapters, tsc and the
// tests find it. They are large and ask for Node 22, so `npm ci` leaves them out.
import { execFileSync } from "node:child_process";
import { copyFileSync, existsSync, mkdirSync, readFileSync, realpathSync, rmSync, symlinkSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { fileURLToPath } from "node:url";

const home = fileURLToPath(new URL("installed", import.meta.url));
const checkout = join(home, "../../..");
const lock = join(home, "package-lock.json");
const installedLock = join(home, "node_modules/.installed-lock.json");
const names = Object.keys(JSON.parse(readFileSync(join(home, "package.json"), "utf8")).devDependencies);

const isCurrent = () =>
  existsSync(installedLock) &&
  readFileSync(installedLock).equals(readFileSync(lock)) &&
  names.every((name) => existsSync(join(home, "node_modules", name, "package.json")));

/** Also Vitest's global set-up. */
export function setup() {
  if (!isCurrent()) {
    const flags = ["--prefix", home, "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund"];
    execFileSync("npm", ["ci", ...flags], { stdio: "inherit" });
    copyFileSync(lock, installedLock);
  }
  for (const name of names) {
    const [target, link] = [home, checkout].map((root) => join(root, "node_modules", name));
    if (existsSync(link) && realpathSync(link) === realpathSync(target)) continue;
    rmSync(link, { recursive: true, force: true });
    mkdirSync(dirname(link), { recursive: true });
    symlinkSync(relative(dirname(link), target), link);
  }
}

if (process.argv[1] === fileURLToPath(import.meta.url)) setup();
