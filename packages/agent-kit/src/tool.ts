import { encodeJson } from "@drasi-agent-router/contracts";
import { z } from "zod";

export type ToolResult =
  | { readonly ok: true; readonly [field: string]: unknown }
  | { readonly ok: false; readonly code: string; readonly message: string };

/** A JSON Schema in which every property is required and no other is allowed, as strict function calling asks. */
export type StrictSchema = {
  type: "object";
  properties: Record<string, object>;
  required: string[];
  additionalProperties: false;
};

/** A tool for a model, in no framework's terms. */
export interface Tool {
  readonly name: string;
  readonly description: string;
  readonly inputSchema: StrictSchema;
  /** What `execute` takes for an argument that is left out or null, although the schema requires it. */
  readonly defaults?: Readonly<Record<string, unknown>> | undefined;
  /** Checks its input. A failure that the model can act on is a result; anything else rejects. */
  execute(input: unknown): Promise<ToolResult>;
}

export interface AdapterOptions {
  /**
   * Whether the provider is asked to hold the model's arguments to each schema. The tools check them in any case.
   * The default is true for up to 10 tools, and false for more.
   */
  readonly strict?: boolean | undefined;
}

/** Anthropic refuses a request with more than 20 strict tools. Half of that leaves room for a second set. */
const strictByDefaultToolsMax = 10;
/** Some models on Azure refuse a longer description. */
const descriptionLengthMax = 1024;
const adapterOptions = z.strictObject({ strict: z.boolean().optional() });

export const toolFailure = (code: string, message: string): ToolResult => ({ ok: false, code, message });

export function defineTool<Shape extends z.ZodRawShape>(definition: {
  readonly name: string;
  readonly description: string;
  /** None may be optional. Put bounds in `refine`, since providers differ on the keywords that they accept. */
  readonly parameters: Shape;
  readonly defaults?: Partial<z.input<z.ZodObject<NoInfer<Shape>>>>;
  run(input: z.output<z.ZodObject<Shape>>): Promise<ToolResult>;
}): Tool {
  const { name, description, parameters, defaults } = definition;
  const schema = z.strictObject(parameters);
  const { properties = {}, required = [] } = z.toJSONSchema(schema, { io: "input" });
  if (required.length !== Object.keys(properties).length) throw new TypeError(`${name} has an optional parameter.`);
  return {
    name,
    description: shortened(description),
    inputSchema: { type: "object", properties, required, additionalProperties: false } as StrictSchema,
    ...(defaults && { defaults }),
    async execute(input) {
      const { data, error } = schema.safeParse(withDefaults({ defaults }, input ?? {}));
      return error ? toolFailure("invalid_arguments", z.prettifyError(error)) : definition.run(data);
    },
  };
}

/** An adapter applies this before its framework checks the input against the schema. */
export function withDefaults({ defaults }: Pick<Tool, "defaults">, input: unknown): unknown {
  if (!defaults || typeof input !== "object" || input === null || Array.isArray(input)) return input;
  const given: Record<string, unknown> = { ...input };
  for (const [name, value] of Object.entries(defaults)) given[name] ??= value;
  return given;
}

/** Frameworks write results with `JSON.stringify`, which cannot keep every number's digits, so they are given text. */
export async function executeToText(tool: Tool, input: unknown): Promise<string> {
  return encodeJson(await tool.execute(input));
}

/**
 * Refuses two tools of one name, of which a framework would silently use only one. `adapt` is given a description that
 * is short enough, since a user may have rewritten the tool's own.
 */
export function adaptByName<Adapted>(
  tools: readonly Tool[],
  adapt: (tool: Tool, description: string) => Adapted,
): Record<string, Adapted> {
  const adapted = new Map<string, Adapted>();
  for (const tool of tools) {
    if (adapted.has(tool.name)) throw new TypeError(`Two tools are named ${tool.name}. Rename one.`);
    adapted.set(tool.name, adapt(tool, shortened(tool.description)));
  }
  return Object.fromEntries(adapted);
}

export function isStrict(tools: readonly Tool[], options: AdapterOptions): boolean {
  const { data, error } = adapterOptions.safeParse(options);
  if (error) throw new TypeError("An adapter's only option is strict, which is true or false.");
  return data.strict ?? tools.length <= strictByDefaultToolsMax;
}

/** Never cuts between the halves of a surrogate pair, which providers refuse as invalid JSON. */
function shortened(description: string): string {
  if (description.length <= descriptionLengthMax) return description;
  return `${description.slice(0, descriptionLengthMax - 1).replace(/[\ud800-\udbff]$/, "")}…`;
}
