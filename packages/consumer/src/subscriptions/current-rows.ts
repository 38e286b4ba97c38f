import { decodeJson, type Row } from "@drasi-agent-router/contracts";
import type { AgentContext } from "../context.ts";
import { RouterRows } from "./router-rows.ts";

/** A query's current rows, a page at a time. Each key comes once, and no page is older than the first. */
export async function* currentRows(
  context: AgentContext,
  queryId: string,
  key: readonly string[] | undefined,
): AsyncGenerator<Row> {
  const router = new RouterRows(context);
  for (let after: string | undefined; ; ) {
    const { rows, isLast } = await router.page({ queryId, key, after });
    for (const { json } of rows) yield decodeJson(json, { numbers: "value" }) as Row;
    if (isLast) return;
    after = rows.at(-1)?.position ?? after;
  }
}
