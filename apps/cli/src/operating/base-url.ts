import { ConfigError } from "@drasi-agent-router/runtime";

/** What a route's path is added to. `flag` names where the text came from. */
export function baseUrl(text: string, flag: string): string {
  const whole = text.includes("://") ? text : `http://${text}`;
  if (!/^https?:/i.test(whole) || !URL.canParse(whole)) {
    throw new ConfigError(`${flag} must be like http://127.0.0.1:8000.`);
  }
  const { origin, pathname } = new URL(whole);
  return origin + pathname.replace(/\/$/, "");
}
