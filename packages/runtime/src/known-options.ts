import { ConfigError } from "./errors.ts";

/** Gives a check for `owner`'s options. Without it, a misspelt token or restriction would silently leave a port open. */
export function knownOptions<Options extends object>(
  owner: string,
  names: Record<keyof Options, true>,
): (options: Options) => void {
  return (options) => {
    const unknown = Object.keys(options).find((name) => !Object.hasOwn(names, name));
    if (unknown === undefined) return;
    const known = Object.keys(names).join(", ");
    throw new ConfigError(`${owner} has no option ${JSON.stringify(unknown)}. It has ${known}.`);
  };
}
