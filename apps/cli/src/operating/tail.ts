import { setTimeout } from "node:timers/promises";
import type { RouterApi } from "@drasi-agent-router/admin";
import { print, printNote } from "../terminal.ts";
import { AdminClient, type RouterClient, type TargetFlags } from "./admin-client.ts";
import { CommandError, exitCodes } from "./exit-codes.ts";
import { timeText } from "./times.ts";

export interface TailFlags extends TargetFlags {
  readonly limit: number;
  readonly follow?: boolean;
}

type Page = RouterApi["decisions"]["answer"];

const pageSize = 1_000;
const pollMs = 500;
const kindWidth = "publish_failed".length;

export async function tail(flags: TailFlags): Promise<number> {
  const router = new AdminClient("router", flags.url);
  const page = await router.api.decisions({ limit: flags.limit });
  show(page.decisions, flags);
  if (page.decisions.length === 0) printNote("The router's record holds no decision yet.");
  if (flags.follow) await follow(router, page, flags);
  return exitCodes.ok;
}

/** Goes on until whatever reads the output has gone. */
async function follow(router: RouterClient, first: Page, flags: TailFlags): Promise<void> {
  let isRead = true;
  process.stdout.once("error", () => (isRead = false));
  // Each process numbers its own decisions, so a place is good only in the record that gave it.
  const places = new Map([[first.record_id, first.next]]);
  let recordId = first.record_id;
  while (isRead) {
    const from = places.get(recordId) ?? 0;
    const page = await pageOnceAnswered(router, from);
    if (page.record_id !== recordId) {
      if (!places.has(page.record_id)) printNote("The router has restarted, or another replica answered.");
      recordId = page.record_id;
      places.set(recordId, places.get(recordId) ?? 0);
    } else {
      const missed = (page.decisions[0]?.number ?? page.next) - from;
      if (missed > 0) printNote(`${missed} decisions left the router's record before they could be shown.`);
      show(page.decisions, flags);
      places.set(recordId, page.next);
    }
    if (page.decisions.length < pageSize) await setTimeout(pollMs);
  }
}

async function pageOnceAnswered(router: RouterClient, from: number): Promise<Page> {
  for (let tries = 0; ; tries++) {
    try {
      return await router.api.decisions({ from, limit: pageSize });
    } catch (error) {
      if (!(error instanceof CommandError) || (error.code !== "unreachable" && error.code !== "failed")) throw error;
      if (tries === 0) printNote("The router does not answer. Waiting for it...");
      await setTimeout(pollMs);
    }
  }
}

function show(decisions: Page["decisions"], { json }: TailFlags): void {
  for (const decision of decisions) {
    const { number: _, at, kind, ...fields } = decision;
    const words = Object.entries(fields).map(([name, value]) => `${name}=${String(value)}`);
    print(json ? JSON.stringify(decision) : `${timeText(at)}  ${kind.padEnd(kindWidth)}  ${words.join(" ")}`);
  }
}
