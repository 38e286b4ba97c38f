import { type Command, Option } from "commander";
import type { Finish } from "./finish.ts";
import { operatorCommand } from "./operating.ts";
import { wholeNumber } from "./whole-number.ts";

const load = (): Promise<typeof import("../operating/replay.ts")> => import("../operating/replay.ts");
const agentUrl = "--agent-url http://127.0.0.1:8002";

export function addReplay(program: Command, finish: Finish): void {
  const example = `replay --query late-parcels --since 2h --dry-run ${agentUrl}`;
  const replay = program
    .command("replay")
    .description("send a span of a query's history to one agent again, and list or cancel such replays")
    .addHelpText(
      "after",
      `\nFor the flags: drasi-agent-router replay start --help\n\nExample:\n  drasi-agent-router ${example}`,
    );

  const gap = new Option("--gap <id>", 'only the changes that a gap lacks, as "status" prints it')
    .argParser(wholeNumber(1, Number.MAX_SAFE_INTEGER))
    .conflicts(["since", "until", "where", "key"]);
  operatorCommand(replay, "start", {
    does: 'start a replay; the word "start" may be left out',
    of: "agent",
    isDefault: true,
    notes:
      "Each change comes with isReplay and a new idempotency key, so the handler acts again. A replay runs behind live\n" +
      "changes, and leaves them half of the budget. Give --since, --key or --gap.",
    examples: [example, `replay --query late-parcels --key parcelId=104 ${agentUrl}`],
  })
    .requiredOption("--query <id>", "a query that the agent subscribes to, and that keeps a history")
    .option("--since <time>", "a span back from now, such as 2h, or an ISO time (UTC unless it has a zone)")
    .option("--until <time>", "the same (default: now)")
    .option("--where <cel>", "only changes that pass this, as well as the subscription's own filters")
    .option("--key <column=value...>", "only this row's changes")
    .addOption(gap)
    .option("--dry-run", "count the changes, and send none")
    .action(async (flags) => finish(await (await load()).startReplay(flags)));
  operatorCommand(replay, "list", {
    does: "list the replays that are running, and the latest that have ended",
    of: "agent",
    examples: [`replay list ${agentUrl}`],
  }).action(async (flags) => finish(await (await load()).listReplays(flags)));
  operatorCommand(replay, "cancel", {
    does: "stop a replay, and drop its changes that have not started",
    of: "agent",
    examples: [`replay cancel ID ${agentUrl}`],
  })
    .argument("<id>", "a replay, as listed")
    .action(async (id, flags) => finish(await (await load()).cancelReplay(id, flags)));
}
