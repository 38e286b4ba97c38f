import { defineTool, type Tool } from "@drasi-agent-router/agent-kit";
import { z } from "zod";
import type { Choice, ModelCommands } from "./model-commands.ts";

const expirySecondsMax = 366 * 86_400;

export const queryIdParameter: { query_id: z.ZodString } = {
  query_id: z.string().describe("Exactly as it was listed."),
};

const choice = {
  operations: z
    .array(z.enum(["i", "u", "d"]))
    .describe("At least one of: i, a row enters the result; u, a row changes; d, a row leaves it."),
  instructions: z
    .string()
    .describe("What to do when woken. You will see only this and the changed rows, so make it complete."),
};

const whereText =
  "Empty for every change, or a CEL test that a change must pass, such as after.total > 1000 && after.state == 'new'. " +
  "A row that leaves has only before, and one that enters only after. Write double(after.x) for a number held as text.";

const expiry = z
  .number()
  .refine((seconds) => seconds >= 0 && seconds <= expirySecondsMax, `must be from 0 to ${expirySecondsMax}`)
  .describe("The subscription ends after this many seconds. 0 for no end.");

interface SubscribeToolOptions {
  readonly name: string;
  readonly description: string;
  /** Without one, the model names the query. */
  readonly queryId?: string;
  readonly filters: boolean;
  /** It goes with `where`, since a tool's own description may be cut. */
  readonly columnsText: string;
}

export function subscribeTool(commands: ModelCommands, options: SubscribeToolOptions): Tool {
  const { name, description, queryId, filters, columnsText } = options;
  const narrowing = { where: z.string().describe(`${whereText} ${columnsText}`.trim()), expires_in_seconds: expiry };
  const parameters = { ...(queryId === undefined && queryIdParameter), ...choice, ...(filters && narrowing) };
  return defineTool<z.ZodRawShape>({
    name,
    description,
    parameters,
    // Strict function calling has no optional arguments.
    ...(filters && { defaults: { where: "", expires_in_seconds: 0 } }),
    run(input) {
      const given = input as Pick<Choice, "operations" | "instructions"> & {
        query_id?: string;
        where?: string;
        expires_in_seconds?: number;
      };
      const { query_id = queryId as string, where = "", expires_in_seconds: seconds = 0, ...chosen } = given;
      return commands.subscribe(query_id, {
        ...chosen,
        ...(where.trim() !== "" && { where }),
        ...(seconds > 0 && { expiresInMs: Math.ceil(seconds * 1_000) }),
      });
    },
  });
}
