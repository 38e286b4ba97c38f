import type { SourceChange, Story, StoryStep } from "@drasi-agent-router/admin/client";

/** One change of a row, and what became of it for each agent. */
export interface Moment {
  readonly at: number;
  readonly eventId: string;
  /** Missing if only an agent remembers the change. */
  readonly source: SourceChange | undefined;
  readonly steps: (StoryStep & { readonly agent: string })[];
}

/** Newest first. A source may use an event ID twice, and a step then goes to the latest change before it. */
export function momentsOf({ changes, agents }: Pick<Story, "changes" | "agents">): Moment[] {
  const moments = changes.map((source): Moment => ({ at: source.at, eventId: source.event_id, source, steps: [] }));
  for (const { agent, steps } of agents) {
    for (const step of steps) {
      const same = moments.filter(({ eventId }) => eventId === step.event_id);
      let moment = same.findLast(({ at }) => at <= step.at) ?? same[0];
      if (!moment) moments.push((moment = { at: step.at, eventId: step.event_id, source: undefined, steps: [] }));
      moment.steps.push({ ...step, agent });
    }
  }
  return moments.sort((a, b) => a.at - b.at).reverse();
}
