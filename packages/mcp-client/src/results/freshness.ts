/** How far cached rows can be trusted. `doubtMs` is the time of the latest cause for doubt. */
export type Freshness =
  | { readonly status: "new" } // Left by the first read or doubt.
  | { readonly status: "confirmed" } // Left by a doubt.
  | { readonly status: "doubted"; readonly doubtMs: number } // Left by a confirming read that the later changes fit.
  | { readonly status: "behind"; readonly doubtMs: number } // Left by a read that confirms, or is not too old.
  | { readonly status: "unapplied"; readonly doubtMs: number }; // Left by a read that confirms, or holds the latest change.

/**
 * From least to most serious.
 * - `doubted`: the rows may be wrong.
 * - `behind`: changes are known to be missing.
 * - `unapplied`: a notification came that the rows could not take, so a read cannot be placed among the changes.
 */
const doubts = ["doubted", "behind", "unapplied"] as const;
export type Doubt = (typeof doubts)[number];

export interface ReadFacts {
  readonly startedMs: number;
  /** It began a whole lag after the latest doubt, or there was none. */
  readonly isConfirming: boolean;
  /** Its sequence is before the changes that can be applied to it. */
  readonly isOlder: boolean;
  /** Its sequence is that of the latest notification. */
  readonly holdsLatest: boolean;
  /** Each later change found its row. */
  readonly fits: boolean;
}

export function doubtMsOf(state: Freshness): number | undefined {
  return "doubtMs" in state ? state.doubtMs : undefined;
}

/** A lesser doubt never hides a more serious one. */
export function afterDoubt(state: Freshness, doubt: Doubt, nowMs: number): Freshness {
  const held = state.status === "new" ? "behind" : state.status === "confirmed" ? doubt : state.status;
  return { status: doubts.indexOf(held) > doubts.indexOf(doubt) ? held : doubt, doubtMs: nowMs };
}

export function afterRead(state: Freshness, read: ReadFacts): Freshness {
  const doubtMs = doubtMsOf(state) ?? read.startedMs;
  if (read.isConfirming) return read.isOlder || !read.fits ? { status: "doubted", doubtMs } : { status: "confirmed" };
  if (state.status === "unapplied" && !read.holdsLatest) return state;
  return { status: read.isOlder ? "behind" : "doubted", doubtMs };
}
