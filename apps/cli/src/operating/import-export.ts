import { writeFile } from "node:fs/promises";
import type { Imported } from "@drasi-agent-router/admin";
import { ConfigError } from "@drasi-agent-router/runtime";
import { jsonText, printJson, printNote } from "../terminal.ts";
import { type Target, type TargetFlags, targetOf } from "./admin-client.ts";
import { type MovedDocument, readDocument } from "./document-file.ts";
import { CommandError, exitCodes } from "./exit-codes.ts";
import { identify } from "./status.ts";
import { printOutcome, printProgress, printTable, tally } from "./table.ts";

export interface ImportExportFlags extends TargetFlags {
  readonly output?: string;
  readonly dryRun?: boolean;
}

type Result = Imported & { readonly agent?: string };

export async function exportDocument(flags: ImportExportFlags): Promise<number> {
  const { output } = flags;
  const target = targetOf(flags);
  const document = await (target.side === "router" ? target.api.exportRules() : target.api.exportIntents());
  if (output === undefined) printJson(document);
  else {
    // An agent's document holds its instructions, so the file is for its owner alone.
    await writeFile(output, `${jsonText(document)}\n`, { flag: "wx", mode: 0o600 }).catch(
      ({ code }: NodeJS.ErrnoException) => {
        throw new ConfigError(
          code === "EEXIST"
            ? `"${output}" exists. Remove it, or name another file.`
            : `Cannot write "${output}" (${code}).`,
        );
      },
    );
    printNote(`Wrote the ${target.side}'s document to ${output}.`);
  }
  return exitCodes.ok;
}

export async function importDocument(path: string, flags: ImportExportFlags): Promise<number> {
  const { dryRun = false } = flags;
  const moved = await readDocument(path);
  const target = targetOf(flags);
  if (moved.side !== target.side) {
    throw new ConfigError(
      moved.side === "agent"
        ? `"${path}" is an agent's document. Give that agent's --agent-url.`
        : `"${path}" is a router's document. Leave off --agent-url, and give the router's --url.`,
    );
  }
  const { agent } = await identify(target, undefined);
  // Every page is checked before any is stored, so a fault late in the file changes nothing.
  const foreseen: Result[] = [];
  await send(target, moved, { isDryRun: true, results: foreseen });
  requireNoRepeat(foreseen);

  const results = dryRun ? foreseen : [];
  const isLeftOut = ({ result }: Result): boolean => result === "refused" || result === "failed";
  try {
    if (!dryRun) await send(target, moved, { isDryRun: false, results });
  } finally {
    if (flags.json) printJson({ dry_run: dryRun, results });
    else {
      printTable(dryRun ? results : results.filter(isLeftOut), {
        QUERY: (each) => each.query_id,
        AGENT: (each) => each.agent ?? agent,
        RESULT: (each) => each.result,
        DETAIL: (each) => each.detail,
      });
      printOutcome(tally(results) || "0 imported", dryRun);
    }
  }
  return results.some(isLeftOut) ? exitCodes.failed : exitCodes.ok;
}

/** Adds to `results` page by page, so that what was done is known if a later page fails. */
async function send(
  target: Target,
  { pages, count }: MovedDocument,
  { isDryRun, results }: { isDryRun: boolean; results: Result[] },
): Promise<void> {
  const importPage = target.side === "router" ? target.api.importRules : target.api.importIntents;
  for (const { document, start } of pages) {
    if (start > 0) printProgress(isDryRun ? "Checked" : "Imported", start, count);
    const answer = await importPage({ document, dry_run: isDryRun }).catch((error: CommandError) => {
      // The router counts from the start of the page, and the operator from that of the file.
      throw new CommandError(
        error.code,
        error.message.replace(/(?<=\brules\.)\d+/, (index) => `${Number(index) + start}`),
      );
    });
    results.push(...answer.results);
  }
}

/** The router sees a repeat only within one page. */
function requireNoRepeat(results: readonly Result[]): void {
  const seen = new Set<string>();
  const index = results.findIndex(
    ({ query_id, agent }) => seen.size === seen.add(JSON.stringify([query_id, agent])).size,
  );
  if (index >= 0) throw new ConfigError(`The document repeats a rule in rules.${index}.`);
}
