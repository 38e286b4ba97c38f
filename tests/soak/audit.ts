/** Each row carries a mark, which can be found in any message that holds the row, however it is wrapped. */
export const markOf = (sequence: number, position: number): string => `mark-${sequence}-${position}`;
export const marksIn = (texts: readonly string[]): string[] =>
  texts.flatMap((text) => text.match(/mark-\d+-\d+/g) ?? []);

/** What one agent's changes left behind, as marks. */
export interface Evidence {
  readonly accepted: ReadonlySet<string>;
  readonly routerTopic: readonly string[];
  readonly inbox: readonly string[];
  readonly agentTopic: readonly string[];
  readonly deadLetters: readonly string[];
  readonly wakes: readonly { readonly idempotencyKey: string; readonly marks: readonly string[] }[];
}

/** Every accepted change is woken, dead or lost. A lost one is given with the furthest place that it reached. */
export function audit({ accepted, routerTopic, inbox, agentTopic, deadLetters, wakes }: Evidence) {
  const distinctWakes = new Map(wakes.map(({ idempotencyKey, marks }) => [idempotencyKey, marks]));
  const wokenMarks = [...distinctWakes.values()].flat();
  const [woken, dead] = [new Set(wokenMarks), new Set(deadLetters)];
  const places = [
    { place: "the agent's dead-letter topic", marks: new Set(agentTopic) },
    { place: "the inbox", marks: new Set(inbox) },
    { place: "the router's dead-letter topic", marks: new Set(routerTopic) },
  ];
  const lastSeen = (mark: string) => places.find(({ marks }) => marks.has(mark))?.place ?? "the inbound topic";
  const unwoken = [...accepted].filter((mark) => !woken.has(mark));
  return {
    woken: accepted.size - unwoken.length,
    dead: unwoken.filter((mark) => dead.has(mark)).length,
    lost: unwoken.filter((mark) => !dead.has(mark)).map((mark) => ({ mark, lastSeen: lastSeen(mark) })),
    viaDeadLetterTopics: new Set([...routerTopic, ...agentTopic]).size,
    inboxDuplicates: inbox.length - new Set(inbox).size,
    wakes: distinctWakes.size,
    wakesRunTwice: wakes.length - distinctWakes.size,
    changesUnderTwoKeys: wokenMarks.length - woken.size,
  };
}
