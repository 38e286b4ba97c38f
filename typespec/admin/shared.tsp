namespace Admin;

/**
 * What a route needs.
 * - `public`: nothing.
 * - `view`: any token, and none where none is set. It shows no row and changes nothing.
 * - `rows`: the admin token. It shows rows, or text that may quote them.
 * - `act`: the admin token. It changes something.
 * - `protocol`: as `view`, though it changes something. The Python router has it, with no token.
 */
union Access {
  "public",
  "view",
  "rows",
  "act",
  "protocol",
}

/** The arguments go in the query string. */
extern dec get(target: Reflection.Operation, path: valueof string, access: valueof Access);

/** The arguments go in a JSON body. */
extern dec post(target: Reflection.Operation, path: valueof string, access: valueof Access);

/** Milliseconds since the Unix epoch. */
scalar Time extends float64;

@minValue(0)
scalar Count extends safeint;

/** `<namespace>/<app-id>/<agent-name>`. */
@minLength(1)
scalar AgentName extends string;

@minLength(1)
scalar QueryId extends string;

/** JSON as text, so that every digit is kept. Show it as it is: `JSON.parse` rounds long numbers. */
scalar JsonText extends string;

/** What happened to a row: insert, update or delete. */
union Operation {
  "i",
  "u",
  "d",
}

/** A value for each key column. 101 and "101" are the same. */
model RowKey is Record<string | float64 | boolean>;

/** The body of any answer but a 200. */
model Refusal {
  code: string;
  message: string;

  /** `route` if the path is unknown. */
  missing?: string;
}

model Usage {
  tokens?: float64;
  cost?: float64;
}

model Imported {
  query_id: QueryId;
  result: "created" | "updated" | "unchanged" | "active" | "refused" | "failed";
  detail?: string;
}
