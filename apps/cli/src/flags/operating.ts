import { type Command, Option } from "commander";
import type { Finish } from "./finish.ts";
import { wholeNumber } from "./whole-number.ts";

/** Loaded only when a command runs. */
const load = {
  status: () => import("../operating/status.ts"),
  rules: () => import("../operating/rules.ts"),
  control: () => import("../operating/control.ts"),
  tail: () => import("../operating/tail.ts"),
  explain: () => import("../operating/explain.ts"),
  letters: () => import("../operating/dead-letters.ts"),
  approvals: () => import("../operating/approvals.ts"),
  importExport: () => import("../operating/import-export.ts"),
};

interface Description {
  readonly does: string;
  /** Whom it can call. */
  readonly of: "router" | "agent" | "either";
  readonly examples: readonly string[];
  readonly notes?: string;
  /** It runs when its group is named with no command. */
  readonly isDefault?: boolean;
}

const agentUrl = "--agent-url http://127.0.0.1:8002";
const agentHelp = "<namespace>/<app-id>/<agent-name>, or the name alone if only one agent has it";
const dryRunHelp = "show what would happen, and change nothing";

export function addOperating(program: Command, finish: Finish): void {
  for (const add of [addLooking, addLetters, addRules, addAgents, addApprovals, addImportExport]) add(program, finish);
}

function addLooking(program: Command, finish: Finish): void {
  operatorCommand(program, "status", {
    does: "show each inbox's backlog and last error, or one agent's journal",
    of: "either",
    notes:
      "Exits with 5 for a failing query, an outbox, dead letters, a pause, a spent budget, a lost rule or an inactive\n" +
      "subscription.",
    examples: ["status", `status ${agentUrl}`],
  })
    .option("--agent <name>", agentHelp)
    .option("--limit <number>", "how many agents to show; those in trouble come first", wholeNumber(1, 10_000), 100)
    .action(async (flags) => finish(await (await load.status()).status(flags)));
  operatorCommand(program, "queries", {
    does: "list the queries, with their key columns, rules and last event",
    of: "router",
    examples: ["queries"],
  }).action(async (flags) => finish(await (await load.status()).queries(flags)));
  operatorCommand(program, "tail", {
    does: "show the router's latest decisions",
    of: "router",
    notes: "With --json, each decision is one line.",
    examples: ["tail --follow"],
  })
    .option("-n, --limit <number>", "how many to begin with", wholeNumber(1, 1_000), 20)
    .option("-f, --follow", "keep showing new ones, through restarts of the router")
    .action(async (flags) => finish(await (await load.tail()).tail(flags)));
  operatorCommand(program, "explain", {
    does: "say why a row's change did or did not wake an agent, and what to do next",
    of: "either",
    notes:
      "With neither --agent nor --agent-url, it says what the router did for every agent.\n" +
      "Exits with 5 unless the latest change was handled, stale or heard for waits or, without --agent-url, published.",
    examples: [
      "explain --query late-parcels --key parcelId=104",
      "explain --query late-parcels --key parcelId=104 --agent Dispatcher",
      `explain --query late-parcels --key parcelId=104 ${agentUrl}`,
    ],
  })
    .requiredOption("--query <id>", "the query that the row belongs to")
    .requiredOption("--key <column=value...>", "the row, by each of its key columns")
    .option("--agent <name>", agentHelp)
    .action(async (flags) => finish(await (await load.explain()).explain(flags)));
}

function addLetters(program: Command, finish: Finish): void {
  const letters = group(program, "dead-letters", "list, show, redrive or discard what a router or an agent gave up on");
  const filtered = (name: string, description: Omit<Description, "of">): Command =>
    operatorCommand(letters, name, { ...description, of: "either" })
      .option("--agent <name>", agentHelp)
      .option("--query <id>", "only this query's")
      .option("--reason <reason>", "only those with this reason, as listed")
      .option("--since <time>", "a span back from now, such as 2h, or an ISO time (UTC unless it has a zone)")
      .option("--until <time>", "the same");
  const settling = (verb: "redrive" | "discard", description: Omit<Description, "of">): Command =>
    filtered(verb, description)
      .argument("[ids...]", "dead letters, as listed")
      .option("--all", "every dead letter; needed if there are no IDs and no filter")
      .option("--dry-run", dryRunHelp)
      .action(async (ids, flags) => finish(await (await load.letters()).settleLetters(verb, ids, flags)));

  filtered("list", { does: "list dead letters, without their rows", examples: ["dead-letters list --since 2h"] })
    .option("--limit <number>", "how many to show", wholeNumber(1, 1_000_000), 100)
    .action(async (flags) => finish(await (await load.letters()).listLetters(flags)));
  operatorCommand(letters, "show", {
    does: "print one dead letter with its rows",
    of: "either",
    examples: ["dead-letters show events-0"],
  })
    .argument("<id>", "a dead letter, as listed")
    .action(async (id, flags) => finish(await (await load.letters()).showLetter(id, flags)));
  settling("redrive", {
    does: "send dead letters again, each to its own recipient",
    notes: "A packed event has no recipient, and goes to every agent that has a rule for it now.",
    examples: ["dead-letters redrive --query late-parcels", `dead-letters redrive --all ${agentUrl}`],
  }).option("--per-second <number>", "how many to send in a second", wholeNumber(1, 1_000), 50);
  settling("discard", {
    does: "delete dead letters for good",
    examples: ["dead-letters discard --until 7d --dry-run"],
  });
}

function addRules(program: Command, finish: Finish): void {
  const rules = group(program, "rules", "list or remove the router's rules");
  const filtered = (name: string, does: string, example: string): Command =>
    operatorCommand(rules, name, { does, of: "router", examples: [example] })
      .option("--agent <name>", agentHelp)
      .option("--query <id>", "only this query's");
  filtered("list", "list rules", "rules list --query late-parcels").action(async (flags) =>
    finish(await (await load.rules()).listRules(flags)),
  );
  filtered(
    "remove",
    "remove rules; their agents may subscribe again",
    "rules remove --agent Dispatcher --query late-parcels",
  )
    .option("--all", "every rule that matches; needed unless both --agent and --query are given")
    .option("--dry-run", dryRunHelp)
    .action(async (flags) => finish(await (await load.rules()).removeRules(flags)));
}

function addAgents(program: Command, finish: Finish): void {
  operatorCommand(program, "retire", {
    does: "remove an agent's rules, and keep it from subscribing until it is allowed",
    of: "router",
    examples: ["retire local/depot/Dispatcher --dry-run"],
  })
    .argument("<agent>", agentHelp)
    .option("--dry-run", dryRunHelp)
    .action(async (agent, flags) => finish(await (await load.rules()).retire(agent, flags)));
  operatorCommand(program, "allow", {
    does: "let a retired agent subscribe again",
    of: "router",
    examples: ["allow Dispatcher"],
  })
    .argument("<agent>", agentHelp)
    .action(async (agent, flags) => finish(await (await load.rules()).allow(agent, flags)));
  operatorCommand(program, "resubscribe", {
    does: "have an agent ask the router again for each of its subscriptions",
    of: "agent",
    examples: [`resubscribe ${agentUrl}`],
  }).action(async (flags) => finish(await (await load.control()).resubscribe(flags)));
  operatorCommand(program, "resync", {
    does: "have an agent go through a query's current rows again, as after a gap",
    of: "agent",
    notes: "Each row comes as an insert, within the agent's budget. A row that has left the result does not come.",
    examples: [`resync --query late-parcels ${agentUrl}`],
  })
    .requiredOption("--query <id>", "a query that the agent subscribes to with a key")
    .action(async (flags) => finish(await (await load.control()).resync(flags)));
  for (const [verb, does] of [
    ["pause", "start no more of an agent's wakes; its changes wait"],
    ["resume", "let a paused agent wake again"],
  ] as const) {
    operatorCommand(program, verb, { does, of: "agent", examples: [`${verb} ${agentUrl}`] }).action(async (flags) =>
      finish(await (await load.control()).setPaused(verb, flags)),
    );
  }
}

function addApprovals(program: Command, finish: Finish): void {
  const approvals = group(program, "approvals", "list, approve or reject what an agent has asked a person", agentUrl);
  const deciding = (verb: "approve" | "reject", does: string): Command =>
    operatorCommand(approvals, verb, { does, of: "agent", examples: [`approvals ${verb} ID --by Ada ${agentUrl}`] })
      .argument("<id>", "an approval, as listed")
      .option("--by <name>", "who decides, for the audit and for the agent")
      .action(async (id, flags) => finish(await (await load.approvals()).decide(verb, id, flags)));

  operatorCommand(approvals, "list", {
    does: "list open approvals, oldest first, each with its whole action",
    of: "agent",
    examples: [`approvals list ${agentUrl}`],
  })
    .option("--limit <number>", "how many to show", wholeNumber(1, 10_000), 100)
    .action(async (flags) => finish(await (await load.approvals()).listApprovals(flags)));
  deciding("approve", "show an action, and approve it once you confirm").option(
    "--yes",
    "do not ask; needed if there is no terminal",
  );
  deciding("reject", "show an action, and reject it");
}

function addImportExport(program: Command, finish: Finish): void {
  operatorCommand(program, "export", {
    does: "write a router's rules or an agent's intents, as the Python programs store them",
    of: "either",
    notes: "The document is JSON, with or without --json.",
    examples: ["export --output rules.json", `export ${agentUrl} --output intents.json`],
  })
    .option("-o, --output <file>", "a new file to write (default: standard output)")
    .action(async (flags) => finish(await (await load.importExport()).exportDocument(flags)));
  operatorCommand(program, "import", {
    does: "add the rules or intents of a file that export or a Python program wrote",
    of: "either",
    notes: "It removes nothing, and is safe to run again.",
    examples: ["import rules.json --dry-run", `import intents.json ${agentUrl}`],
  })
    .argument("<file>", "a JSON document; - for standard input")
    .option("--dry-run", dryRunHelp)
    .action(async (file, flags) => finish(await (await load.importExport()).importDocument(file, flags)));
}

function group(program: Command, name: string, does: string, ...flags: string[]): Command {
  const example = ["drasi-agent-router", name, "list", ...flags].join(" ");
  return program.command(name).description(does).addHelpText("after", `\nExample:\n  ${example}`);
}

export function operatorCommand(parent: Command, name: string, description: Description): Command {
  const { does, of, examples, notes, isDefault = false } = description;
  const command = parent.command(name, { isDefault }).description(does);
  const url = new Option("--url <url>", "the router, or its Dapr invoke URL").env("ROUTER_URL");
  if (of !== "agent") command.addOption(url.default("http://127.0.0.1:8000"));
  if (of !== "router") {
    command.addOption(new Option("--agent-url <url>", "an agent's admin handler").makeOptionMandatory(of === "agent"));
  }
  return command.option("--json", "print JSON").addHelpText(
    "after",
    `${notes ? `\n${notes}\n` : ""}
Tokens: ADMIN_TOKEN${of === "router" ? "" : " (AGENT_ADMIN_TOKEN if an agent's differs)"}; DAPR_API_TOKEN for an invoke URL,
or APP_API_TOKEN for the app's port.
Exit codes: 0 done, 1 failed in whole or part, 2 bad flag or file, 3 no answer, 4 access refused.

Example${examples.length > 1 ? "s" : ""}:
${examples.map((example) => `  drasi-agent-router ${example}`).join("\n")}`,
  );
}
