import { parseDatabaseAddress } from "@drasi-agent-router/reaction";

/** A mistyped flag is refused at once. `DATABASE_URL` may be meant for another program, so it is checked only if used. */
export function databaseOf(flags: { readonly database?: string | undefined }): string | undefined {
  if (flags.database !== undefined) parseDatabaseAddress(flags.database);
  return flags.database ?? (process.env.DATABASE_URL || undefined);
}
