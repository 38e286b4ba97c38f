/** Where one stored version of a shared document stands in that document's history. */
export interface Revision {
  revision: number;
  /** The tokens of the latest writes, newest first. */
  tokens: string[];
}

/** Whether `later` is `earlier`, or was made from it. Assumed true if the tokens no longer reach that far back. */
export function descendsFrom(later: Revision, earlier: Revision): boolean {
  if (later.revision < earlier.revision) return false;
  const token = tokenOf(later, earlier.revision);
  return token === undefined || earlier.tokens[0] === undefined || token === earlier.tokens[0];
}

/** As `descendsFrom`, but only if the tokens prove it. */
export function includesWrite(later: Revision, earlier: Revision): boolean {
  return earlier.tokens[0] !== undefined && tokenOf(later, earlier.revision) === earlier.tokens[0];
}

/** Both belong to one history. They always do, unless the store has lost a write. */
export function shareHistory(a: Revision, b: Revision): boolean {
  return descendsFrom(a, b) || descendsFrom(b, a);
}

/** The token of the write that made the given revision, if `later` still keeps it. */
export function tokenOf(later: Revision, revision: number): string | undefined {
  return later.tokens[later.revision - revision];
}
