using JsonSchema;

namespace AgentRouter;

// Whitespace is what Python's `\s` matches. It is spelled out because JavaScript's differs:
// it lacks U+001C to U+001F and U+0085, and adds U+FEFF.
const namePart = "[^/\\t-\\r\\u001c-\\u0020\\u0085\\u00a0\\u1680\\u2000-\\u200a\\u2028\\u2029\\u202f\\u205f\\u3000]+";

// In Python, `$` also matches before a final line feed, so a pattern alone would let one through.
const lineFeed = #{ pattern: "\\n" };

@minLength(1)
scalar NonEmptyString extends string;

/** A namespace or an app ID: no slash and no whitespace. */
@pattern("^${namePart}$")
@extension("not", lineFeed)
scalar IdentityPart extends string;

/** The router's namespace and app ID, joined by a slash. */
@pattern("^${namePart}/${namePart}$")
@extension("not", lineFeed)
scalar RouterId extends string;

/** An agent. Its three names are compared byte for byte. */
model Subscriber {
  `namespace`: IdentityPart;
  app_id: IdentityPart;
  agent_name: NonEmptyString;
}

/** What happened to a row: insert, update or delete. */
enum Operation {
  i,
  u,
  d,
}
