namespace Admin;

model LetterSummary {
  id: string;
  at: Time;

  /** Null for a packed event, which has no recipient. */
  agent: AgentName | null;

  query_id: string | null;
  event_id: string | null;
  reason: string;
  detail: string | null;
  bytes: Count;
}

model Letter {
  ...LetterSummary;

  /** The message, rows and all. Empty if it was too large to keep. */
  original: string;
}

model LetterPage {
  dead_letters: LetterSummary[];

  /** Send it as `after`. Null on the last page. */
  next: string | null;
}

/** `redriven` and `discarded` remove the letter. The others leave it where it is. */
union LetterResult {
  "redriven",
  "discarded",
  "incarnation_ended",
  "not_redrivable",
  "failed",
}

model SettledLetter {
  ...LetterSummary;
  result: LetterResult;
}

model SettledPage {
  results: SettledLetter[];
  next: string | null;
}

alias LetterFilter = {
  agent?: AgentName;
  query_id?: QueryId;

  /** Only the letters that name no agent, no query, or neither. */
  lacks?: "agent" | "query" | "both";

  reason?: string;
  since?: Time;
  until?: Time;
  after?: string;
};

/** The same on a router and on an agent. */
interface DeadLetterRoutes {
  @get("/admin/dead-letters", "view")
  listLetters(...LetterFilter, limit?: Count): LetterPage;

  @get("/admin/dead-letters/show", "rows")
  showLetter(id: string): Letter;

  @post("/admin/dead-letters/redrive", "act")
  redriveLetters(...LetterFilter, ids?: string[], dry_run?: boolean, per_second?: Count): SettledPage;

  @post("/admin/dead-letters/discard", "act")
  discardLetters(...LetterFilter, ids?: string[], dry_run?: boolean): SettledPage;
}
