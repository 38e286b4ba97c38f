import { type StructuredToolInterface, tool } from "@langchain/core/tools";
import { adaptByName, executeToText, type Tool } from "../tool.ts";

/** For the `tools` of `createAgent`, or for `bindTools`. They are not marked strict: that is a setting of the model. */
export function toLangChainTools(tools: readonly Tool[]): StructuredToolInterface[] {
  const adapted = adaptByName(tools, (each, description) =>
    tool((input) => executeToText(each, input), {
      name: each.name,
      description,
      // Its validator writes on the schema.
      schema: structuredClone(each.inputSchema),
    }),
  );
  return Object.values(adapted);
}
