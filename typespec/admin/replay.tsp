namespace Admin;

alias ReplayRequest = {
  query_id: QueryId;
  since?: Time;
  until?: Time;
  where?: string;
  key?: RowKey;

  /** A gap's `id`, to send only what it lacks. Not with the four above. */
  gap?: Count;

  dry_run?: boolean;
};

model Replay {
  id: string;
  query_id: QueryId;
  state: "running" | "done" | "cancelled" | "failed";
  waiting_for: "paused" | "suspended" | "budget" | "outage" | null;
  since: Time | null;
  until: Time;
  gap: Count | null;
  has_where: boolean;

  /** Null without the admin token, as `key` is, since it may quote a row. */
  where: string | null;

  has_key: boolean;
  key: Record<string> | null;
  started_at: Time;
  ended_at: Time | null;

  /** Changes put in the journal so far. */
  count: Count;

  waiting: Count;
  handled: Count;
  dead_letters: Count;
  skipped: Count;
  is_truncated: boolean;
  kept_since: Time | null;

  /** Sentences for a person. A failed replay's cause is among them. */
  warnings: string[];
}

model ReplayPreview {
  query_id: QueryId;
  count: Count;
  is_count_partial: boolean;
  skipped: Count;
  is_truncated: boolean;
  kept_since: Time | null;
  warnings: string[];
}

/** A dry run has `preview`, and any other `replay`. */
model ReplayAnswer {
  preview?: ReplayPreview;
  replay?: Replay;
}

interface ReplayRoutes {
  /** A dry run needs the token too, since its count can probe rows. */
  @post("/admin/replay", "act")
  replay(...ReplayRequest): ReplayAnswer;

  /** Oldest first. */
  @get("/admin/replays", "view")
  replays(): {
    now: Time;
    replays: Replay[];
  };

  @post("/admin/replays/cancel", "act")
  cancelReplay(id: string): {
    replay: Replay;
  };
}
