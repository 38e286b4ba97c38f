import { joinModelWhere, type Predicate, WhereError } from "@drasi-agent-router/agent-kit/filters";
import type { Operation } from "@drasi-agent-router/contracts";
import { z } from "zod";

/** Which of a query's changes a client wants. */
export interface Selection {
  readonly operations?: readonly Operation[] | undefined;
  readonly where?: Predicate | undefined;
}

/** A client's filter runs in our process, so it gets the part of CEL that a model does, whose cost is bounded. */
function compile(text: string, context: z.RefinementCtx): Predicate {
  try {
    return joinModelWhere(undefined, text);
  } catch (error) {
    if (!(error instanceof WhereError)) throw error;
    context.addIssue({ code: "custom", message: error.message.replace(/^where: |\.$/g, "") });
    return z.NEVER;
  }
}

/** The arguments that make a `Selection`. */
export const selectionFields: { readonly [Name in keyof Selection]-?: z.ZodType<Selection[Name]> } = {
  operations: z
    .array(z.enum(["i", "u", "d"]))
    .min(1)
    .max(3)
    .optional()
    .describe("Only these kinds of change: i for an insert, u for an update, d for a delete. The default is all."),
  where: z
    .string()
    .transform(compile)
    .optional()
    .describe("Only changes that pass this CEL test of op, before and after, such as after.total > 100."),
};
