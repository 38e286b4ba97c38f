namespace Admin;

alias Paging = {
  offset?: Count;

  @minValue(1)
  @maxValue(100)
  limit?: safeint;
};

alias LetterChoice = {
  keeper: Keeper;
  agent?: AgentName | null;
  query_id?: string | null;
  reason?: string;
  until?: Time;
  after?: string;
};

/**
 * Paths are relative to the page. Without a session a route answers 401 `unauthorized`, and with the view-only token a
 * `rows` or `act` route answers 403 `forbidden`. A router or agent that is down gives 502 `unreachable`, unless the
 * answer has a place for a `Fault`. Other refusals pass through with their own codes.
 */
interface ConsoleApi {
  @get("/api/session", "public")
  session(): Session;

  /** Exchanges either token for a cookie. */
  @post("/api/session", "public")
  signIn(token: string): Session;

  @post("/api/session/end", "public")
  signOut(): Session;

  /** `span` is the length of the series. The default is `15m`. */
  @get("/api/overview", "view")
  overview(span?: "15m" | "1h"): Overview;

  /** Trouble first. `search` is any part of the name. */
  @get("/api/agents", "view")
  agents(search?: string, ...Paging): {
    agents: AgentSummary[];
    agent_count: Count;
  };

  /** Trouble first. `search` is any part of the ID or title. */
  @get("/api/queries", "view")
  queries(search?: string, ...Paging): {
    queries: QuerySummary[];
    query_count: Count;
  };

  /** The page is of its listeners, 20 by default. */
  @get("/api/query", "view")
  query(query_id: QueryId, ...Paging): QueryView;

  /** 409 `no_rows` if the query has no source of current rows. */
  @get("/api/query/rows", "rows")
  queryRows(query_id: QueryId, after?: string, limit?: Paging.limit): RowPage;

  /** Newest first. 409 `no_history` if the query keeps none. */
  @get("/api/query/changes", "rows")
  queryChanges(query_id: QueryId, after?: string, limit?: Paging.limit): HistoryPage;

  /** On embedded only. `after` alone is an insert, `before` alone a delete, and both an update. */
  @post("/api/query/test-change", "act")
  sendTestChange(query_id: QueryId, before?: JsonText, after?: JsonText): {
    event_id: string;
  };

  /** For one agent, or for a page of the query's listeners, 5 by default. */
  @post("/api/story", "view")
  story(query_id: QueryId, key: RowKey, agent?: AgentName, ...Paging): Story;

  @post("/api/remedy", "act")
  applyRemedy(...RemedyAction): {
    message: string;
  };

  /** The page is of its subscriptions, 20 by default. */
  @get("/api/agent", "view")
  agent(agent: AgentName, ...Paging): AgentView;

  @post("/api/agent/pause", "act")
  pause(agent: AgentName): {
    paused: boolean;
  };

  @post("/api/agent/resume", "act")
  resume(agent: AgentName): {
    paused: boolean;
  };

  @post("/api/agent/resubscribe", "act")
  resubscribe(agent: AgentName): {
    results: Imported[];
  };

  @post("/api/agent/replay", "act")
  replay(agent: AgentName, ...ReplayRequest): ReplayAnswer;

  @post("/api/agent/replay/cancel", "act")
  cancelReplay(agent: AgentName, id: string): {
    replay: Replay;
  };

  /** What a forecast starts from. */
  @get("/api/agent/settings", "rows")
  settings(agent: AgentName, query_id: QueryId): AgentSettings;

  /** Sets `proposed` beside the agent's present settings. It needs history. */
  @post("/api/forecast", "rows")
  forecast(
    agent: AgentName,
    query_id: QueryId,
    since?: Time,
    until?: Time,
    proposed?: ForecastSettings,
    per_wake?: {
      durationMs?: float64;
      tokens?: float64;
      cost?: float64;
    },
  ): Forecast;

  @get("/api/needs-you", "view")
  needsYou(): NeedsYou;

  /** 404 `not_found` if it is no longer open. */
  @post("/api/approvals/decide", "act")
  decide(agent: AgentName, id: string, approved: boolean, by?: string): ApprovalOutcome;

  @post("/api/dead-letters", "view")
  listLetters(...LetterChoice, limit?: Paging.limit): LetterPage;

  @post("/api/dead-letters/show", "rows")
  showLetter(keeper: Keeper, agent?: AgentName | null, id: string): Letter;

  @post("/api/dead-letters/redrive", "act")
  redriveLetters(...LetterChoice, ids?: string[], dry_run?: boolean): Settlement;

  @post("/api/dead-letters/discard", "act")
  discardLetters(...LetterChoice, ids?: string[], dry_run?: boolean): Settlement;
}
