import { ConfigError } from "@drasi-agent-router/runtime";

/** Each reader here throws a `ConfigError` that names the variable. */
export type Environment = Readonly<Record<string, string | undefined>>;

export function componentName(environment: Environment, name: string, meaning: string): string {
  const value = requiredVariable(environment, name, meaning);
  if (/[\s\p{Cc}]/u.test(value)) {
    throw new ConfigError(`${name} must be a component name without white space, not ${JSON.stringify(value)}.`);
  }
  return value;
}

export function requiredVariable(environment: Environment, name: string, meaning: string): string {
  const value = environment[name];
  if (value) return value;
  const near = nearName(environment, name);
  const hint = near ? `${near} is set, but the name must be spelled exactly.` : remedyFor(environment, name);
  throw new ConfigError(`The environment variable ${name} is not set. It names ${meaning}. ${hint}`);
}

/** Drasi gives every reaction a `PubsubName`, and takes no flags for one. */
function remedyFor(environment: Environment, missing: string): string {
  if (!environment.PubsubName) return "To run without Dapr, use --embedded FILE.";
  if (missing !== "StateStoreName") return "Under Drasi, set it in the Reaction's properties.";
  return (
    "Drasi sets it only if the provider has state_store: true, and Drasi 0.10 ignores that. " +
    "Apply a Dapr state store of your own, scoped to this reaction, and name it as StateStoreName in the Reaction's " +
    'properties. See "Drasi 0.10" in docs/guides/deploy-on-kubernetes.md.'
  );
}

export function flagVariable(environment: Environment, name: string): boolean | undefined {
  const value = optionalVariable(environment, name);
  if (value === undefined) return undefined;
  if (/^(true|false)$/i.test(value)) return value.toLowerCase() === "true";
  throw new ConfigError(`${name} must be true or false, not ${JSON.stringify(value)}.`);
}

export function wholeNumberVariable(environment: Environment, name: string): number | undefined {
  const value = optionalVariable(environment, name);
  if (value === undefined) return undefined;
  if (/^[1-9]\d{0,14}$/.test(value)) return Number(value);
  throw new ConfigError(`${name} must be a whole number from 1 up, in digits alone, not ${JSON.stringify(value)}.`);
}

/** A misspelled name is refused: its default would otherwise apply in silence. */
export function optionalVariable(environment: Environment, name: string): string | undefined {
  const near = environment[name] === undefined ? nearName(environment, name) : undefined;
  if (near) throw new ConfigError(`${near} is set, but the name must be spelled exactly: ${name}.`);
  return environment[name]?.trim() || undefined;
}

function nearName(environment: Environment, name: string): string | undefined {
  const fold = (text: string): string => text.replaceAll("_", "").toLowerCase();
  return Object.keys(environment).find((other) => other !== name && fold(other) === fold(name));
}
