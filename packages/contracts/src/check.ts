import type * as z from "zod";
import { ContractError } from "./contract-error.ts";

/** Validates a document that sits at the path `root`, and throws a `ContractError` for its first fault. */
export function check<Value>(model: z.ZodType<Value>, document: unknown, root = ""): Value {
  const result = model.safeParse(document);
  if (result.success) return result.data;
  const issue = result.error.issues[0]!;
  const found = issue.path.reduce((parent, key) => (parent as Record<PropertyKey, unknown>)?.[key], document);
  const [rule, problem] = found === undefined ? ["required", "is missing"] : explain(issue);
  const path = root + issue.path.map((key) => `/${String(key)}`).join("");
  throw new ContractError("invalid_message", { path, rule, problem });
}

/** Uses only what the model says. Zod's own messages can quote the document. */
function explain(issue: z.core.$ZodIssue): [rule: string, problem: string] {
  switch (issue.code) {
    case "custom":
      return [issue.params?.rule ?? "custom", issue.message];
    case "invalid_type":
      return ["type", `must be of type ${issue.expected}`];
    case "unrecognized_keys":
      return ["additionalProperties", "has a field that the protocol does not declare"];
    case "invalid_value":
      return ["enum", `must be one of: ${issue.values.map(String).join(", ")}`];
    case "invalid_union":
      return ["enum", "is not one of the protocol's values"];
    case "invalid_format":
      return ["pattern", "must be made of non-empty names without whitespace, with a slash only in a router ID"];
    case "too_small":
      return [issue.origin === "array" ? "minItems" : "minLength", `must have a length of at least ${issue.minimum}`];
    case "too_big":
      return [issue.origin === "array" ? "maxItems" : "maxLength", `must have a length of at most ${issue.maximum}`];
    default:
      return [issue.code, "is not valid"];
  }
}
