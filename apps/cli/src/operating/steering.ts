import { z } from "zod";
import { print, printJson } from "../terminal.ts";
import { type TargetFlags, targetOf } from "./admin-client.ts";
import { exitCodes } from "./exit-codes.ts";
import { command } from "./shell-command.ts";
import { greet } from "./status.ts";
import { printTable } from "./table.ts";

const renewals = z.object({
  results: z.array(z.object({ query_id: z.string(), result: z.string(), detail: z.string().nullish() })),
});

export async function setPaused(verb: "pause" | "resume", flags: TargetFlags): Promise<number> {
  const target = targetOf(flags);
  const { agent } = await greet(target, undefined);
  const answer = await target.post(`/admin/${verb}`, z.object({ paused: z.boolean() }), {});
  if (flags.json) printJson(answer);
  else
    print(
      answer.paused ? `${agent} is paused. Its changes wait in its journal until "resume".` : `${agent} is running.`,
    );
  return exitCodes.ok;
}

export async function resync(flags: TargetFlags & { readonly query: string }): Promise<number> {
  const target = targetOf(flags);
  const { agent } = await greet(target, undefined);
  const answer = await target.post("/admin/resync", z.object({ query_id: z.string() }), { query_id: flags.query });
  const status = command(["status", "--agent-url", target.url]);
  if (flags.json) printJson(answer);
  else print(`${agent} will be given each current row of ${answer.query_id}, as an insert. Watch it: ${status}`);
  return exitCodes.ok;
}

export async function resubscribe(flags: TargetFlags): Promise<number> {
  const target = targetOf(flags);
  await greet(target, undefined);
  const { results } = await target.post("/admin/resubscribe", renewals, {});
  if (flags.json) printJson({ results });
  else
    printTable(
      results,
      { QUERY: (each) => each.query_id, RESULT: (each) => each.result, DETAIL: (each) => each.detail },
      "It has no subscriptions.",
    );
  return results.every(({ result }) => result === "active") ? exitCodes.ok : exitCodes.failed;
}
