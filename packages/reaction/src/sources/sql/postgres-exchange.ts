import type pg from "pg";
import { beginning } from "./postgres-connection.ts";

export interface Column {
  readonly name: string;
  readonly typeId: number;
}

export interface ExchangeOptions {
  /** The user's statement. It is parsed and described, and is not run. */
  readonly statement: string;
  /** What is run after that, if anything. */
  readonly rowsStatement: string | undefined;
  readonly timeoutMs: number;
  /** Not called for a statement that gives no rows. The tables are now locked against `ALTER`. */
  onColumns(columns: readonly Column[], databaseName: string): void;
  onRow(cells: (string | null)[]): void;
}

/**
 * Sends a whole read-only transaction in one round trip. It has a single Sync, so after an error PostgreSQL skips the
 * rest, and nothing can run outside the transaction. The extended protocol refuses a second statement in any text.
 * After a rejection, the caller must roll back.
 */
export function exchange(client: pg.ClientBase, options: ExchangeOptions): Promise<void> {
  const { statement, rowsStatement, timeoutMs } = options;
  let databaseName: string | undefined;
  return new Promise((resolve, reject) => {
    client.query({
      submit(connection: pg.Connection): void {
        const parse = (text: string): void => connection.parse({ name: "", text, types: [] }, true);
        const run = (text: string): void => {
          parse(text);
          connection.bind({}, true);
          connection.execute({}, true);
        };
        connection.stream.cork();
        beginning(timeoutMs).forEach(run);
        parse(statement);
        connection.describe({ type: "S" }, true);
        if (rowsStatement !== undefined) run(rowsStatement);
        run("ROLLBACK");
        connection.sync();
        connection.stream.uncork();
      },
      handleRowDescription({ fields }: { fields: pg.FieldDef[] }): void {
        const columns = fields.map(({ name, dataTypeID }) => ({ name, typeId: dataTypeID }));
        options.onColumns(columns, databaseName as string);
      },
      handleDataRow({ fields }: { fields: (string | null)[] }): void {
        if (databaseName === undefined) databaseName = fields[0] as string;
        else options.onRow(fields);
      },
      handleCommandComplete(): void {},
      handleError: reject,
      handleReadyForQuery: () => resolve(),
    } as pg.Submittable);
  });
}
