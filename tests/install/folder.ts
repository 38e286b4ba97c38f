import { readFileSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { Child, repositoryRoot } from "../support/index.ts";

export const readSource = (path) => readFileSync(join(repositoryRoot, path), "utf8");

const lockedPackages = Object.assign(
  ...["tests/frameworks/installed", "."].map(
    (folder) => JSON.parse(readSource(`${folder}/package-lock.json`)).packages,
  ),
);

/** `name@version`, as the checkout's lock files have it. */
export const locked = (name) => `${name}@${lockedPackages[`node_modules/${name}`].version}`;

/** `npm run` and vitest point these at the checkout, whose packages could then stand in for missing ones. */
const outsideTheCheckout = {
  PATH: process.env.PATH.split(delimiter)
    .filter((directory) => !directory.startsWith(repositoryRoot))
    .join(delimiter),
  NODE_PATH: undefined,
  NODE_ENV: undefined,
  DATABASE_URL: undefined,
  FORCE_COLOR: undefined,
  NO_COLOR: "1",
  npm_config_local_prefix: undefined,
  npm_config_audit: "false",
  npm_config_fund: "false",
  npm_config_prefer_offline: "true",
  // So that npx never fetches a command that the install left out.
  npm_config_yes: "false",
  // Where dash stays between npx and its command, it does not hand a signal on.
  npm_config_script_shell: "bash",
};

/** Starts a command that cannot see the checkout's packages. */
export function startOutside(scope, command, { args, cwd, env }) {
  const child = new Child(scope, command, { args, cwd, env: { ...outsideTheCheckout, ...env } });
  // npx hands SIGTERM on to its command, which SIGKILL would leave running.
  scope.defer(() => child.kill("SIGTERM"));
  return child;
}

/** A user's new project. */
export function emptyFolder(scope) {
  const path = scope.directory();
  const self = {
    path,
    write: (name, text) => writeFileSync(join(path, name), text),

    start: (command, args, env = {}) => startOutside(scope, command, { args, cwd: path, env }),

    /** Gives standard output, or rejects with all that was printed. */
    async run(command, ...args) {
      const child = self.start(command, args);
      const { code } = await child.exited;
      if (code !== 0) throw new Error(`${command} ${args.join(" ")} exited with ${code}.\n${child.output}`);
      return child.stdout;
    },

    evaluate: (code) => self.run("node", "--input-type=module", "--eval", code),

    /** The lock file's entry for each installed package, by its name. */
    installed() {
      const { packages } = JSON.parse(readFileSync(join(path, "package-lock.json"), "utf8"));
      const entries = Object.entries(packages).filter(([place]) => place !== "");
      return entries.map(([place, entry]) => ({ ...entry, name: place.split("node_modules/").at(-1) }));
    },

    /** Checks the files and every declaration that they reach, as a strict project under `nodenext` does. */
    typeCheck: (...args) =>
      self.run(
        "node",
        join(repositoryRoot, "node_modules/typescript/bin/tsc"),
        ..."--noEmit --strict --module nodenext --target es2023 --types node".split(" "),
        ...args,
      ),
  };
  self.write("package.json", '{ "private": true, "type": "module" }');
  return self;
}

/** Runs `npm pack` on a folder of the checkout, and gives the tarball's path. */
export async function pack(scope, folder) {
  const destination = emptyFolder(scope);
  const printed = await destination.run("npm", "pack", join(repositoryRoot, folder));
  return join(destination.path, printed.trim().split("\n").at(-1));
}
