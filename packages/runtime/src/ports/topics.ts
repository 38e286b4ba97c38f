/** The messages of a topic that no reader has acknowledged. */
export interface TopicSummary {
  readonly count: number;
  readonly bytes: number;
  /** The one that was published first. */
  readonly oldest: string | undefined;
}

/** Looks into the broker's topics. Dapr has no call for that. */
export interface Topics {
  summarize(topic: string): Promise<TopicSummary>;
  /** Deletes the topic's messages, and resolves with how many there were. */
  purge(topic: string): Promise<number>;
}
