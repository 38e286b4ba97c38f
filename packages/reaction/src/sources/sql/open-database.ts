import type { DatabaseAddress } from "./address.ts";
import type { Database } from "./database.ts";
import type { ListenerOptions } from "./postgres-listener.ts";
import { SqliteDatabase } from "./sqlite.ts";

/** `pg` is loaded only for those who use it. */
export async function openDatabase(address: DatabaseAddress, options: ListenerOptions): Promise<Database> {
  if (address.kind === "sqlite") return new SqliteDatabase(address.path);
  const { PostgresDatabase } = await import("./postgres.ts");
  return new PostgresDatabase(address.url, options);
}
