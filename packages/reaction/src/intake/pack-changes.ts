/** Each row is the text of a JSON object, so that its digits are kept. An insert has no `before`, a delete no `after`. */
export interface ChangeText {
  readonly before?: string | undefined;
  readonly after?: string | undefined;
}

export interface Packing {
  readonly queryId: string;
  readonly sequence: number | bigint;
  readonly sourceTimeMs: number;
  readonly changes: readonly ChangeText[];
}

/** The JSON of the packed event that Drasi would publish for these changes. */
export function packChanges({ queryId, sequence, sourceTimeMs, changes }: Packing): string {
  const added = changes.flatMap(({ before, after }) => (after && !before ? after : []));
  const updated = changes.flatMap(({ before, after }) =>
    before && after ? `{"before":${before},"after":${after}}` : [],
  );
  const deleted = changes.flatMap(({ before, after }) => (before && !after ? before : []));
  return (
    `{"kind":"change","queryId":${JSON.stringify(queryId)},"sequence":${sequence},"sourceTimeMs":${sourceTimeMs},` +
    `"addedResults":[${added.join()}],"updatedResults":[${updated.join()}],"deletedResults":[${deleted.join()}],` +
    `"metadata":null}`
  );
}
