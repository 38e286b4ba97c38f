export type { ColumnOptions } from "./columns.ts";
export { type DataPrompt, markAsData, type Provenance, type SourceChange } from "./mark-as-data.ts";
export { PromptError } from "./prompt-error.ts";
export { defineTool, type Tool, type ToolResult, toolFailure } from "./tool.ts";
