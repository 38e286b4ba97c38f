import type { Target } from "../measure/report.ts";
import { agent, type WantedRule } from "./stage.ts";

/** In MiB: what Drasi gives a reaction. */
export const memoryTarget: Target = { atMost: 512 };

export const crowdQueries: string[] = Array.from({ length: 100 }, (_, index) => `crowd-${index}`);

/** Rules that no measured event matches. Each has a subscriber of its own, which takes the most room. */
export function crowdRules(count: number): WantedRule[] {
  return Array.from({ length: count }, (_, index) => ({
    queryId: crowdQueries[index % crowdQueries.length] as string,
    subscriber: agent(index),
  }));
}
