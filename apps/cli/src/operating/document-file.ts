import { isUtf8 } from "node:buffer";
import { createReadStream } from "node:fs";
import { ConfigError } from "@drasi-agent-router/runtime";
import { z } from "zod";

/** A part of a document that is a whole document itself. `start` counts the rules or intents before it. */
export interface DocumentPage {
  readonly document: object;
  readonly start: number;
}

export interface MovedDocument {
  readonly side: "router" | "agent";
  readonly count: number;
  readonly pages: readonly DocumentPage[];
}

/** 250,000 rules, the most that a router holds, take about 100 MiB as `export` writes them. */
const fileBytesMax = 256 * 1024 * 1024;
const pageBytes = 256 * 1024;

const routerDocument: z.ZodType<{ rules: unknown[]; view?: unknown }> = z.looseObject({
  router_id: z.string(),
  rules: z.array(z.unknown()),
});
const agentDocument: z.ZodType<{ intents: Record<string, unknown> }> = z.looseObject({
  scope: z.looseObject({}),
  intents: z.record(z.string(), z.unknown()),
});

/** Only finds whose document it is. The side that takes it checks the rest. */
export async function readDocument(path: string): Promise<MovedDocument> {
  const value = jsonOf(await textOf(path), path);
  const { data: ofRouter } = routerDocument.safeParse(value);
  if (ofRouter) {
    // The answer of `GET /admin/rules` is the easiest way to get a Python router's rules, and differs only in this.
    const { view, rules, ...rest } = ofRouter;
    const head = view === "routing_snapshot" ? { format_version: 1, ...rest } : ofRouter;
    return { side: "router", count: rules.length, pages: pagesOf(rules, (page) => ({ ...head, rules: page })) };
  }
  if (agentDocument.safeParse(value).success) {
    const whole = value as z.infer<typeof agentDocument>;
    const intents = Object.entries(whole.intents);
    return {
      side: "agent",
      count: intents.length,
      pages: pagesOf(intents, (page) => ({ ...whole, intents: Object.fromEntries(page) })),
    };
  }
  throw new ConfigError(
    `"${path}" is neither a router's document, with "router_id" and "rules", nor an agent's, with "scope" and "intents".`,
  );
}

async function textOf(path: string): Promise<string> {
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of path === "-" ? process.stdin : createReadStream(path)) {
      chunks.push(chunk);
      size += chunk.length;
      if (size > fileBytesMax) break;
    }
  } catch (error) {
    throw new ConfigError(`Cannot read "${path}" (${(error as NodeJS.ErrnoException).code}).`);
  }
  if (size > fileBytesMax) throw new ConfigError(`"${path}" is over 256 MiB. Split its rules among several files.`);
  const bytes = Buffer.concat(chunks);
  if (!isUtf8(bytes) || bytes.includes(0)) throw new ConfigError(`"${path}" is not UTF-8 text. Save it as UTF-8.`);
  return new TextDecoder().decode(bytes);
}

function jsonOf(text: string, path: string): unknown {
  if (text.trim() === "") throw new ConfigError(`"${path}" is empty.`);
  try {
    const value: unknown = JSON.parse(text);
    // Some state stores give the document back as one JSON string.
    return typeof value === "string" ? JSON.parse(value) : value;
  } catch (error) {
    // The parser's own message may quote instructions.
    const position = /at position (\d+)/.exec((error as Error).message)?.[1];
    const place = position === undefined ? "" : ` at line ${text.slice(0, Number(position)).split("\n").length}`;
    throw new ConfigError(
      `"${path}" is not JSON${place}. It must be one whole document, with no comments or trailing commas.`,
    );
  }
}

function pagesOf<Item>(items: readonly Item[], wrap: (page: Item[]) => object): DocumentPage[] {
  const starts = [0];
  let bytes = 0;
  for (const [index, item] of items.entries()) {
    const size = Buffer.byteLength(JSON.stringify(item));
    if (bytes > 0 && bytes + size > pageBytes) {
      starts.push(index);
      bytes = 0;
    }
    bytes += size;
  }
  return starts.map((start, page) => ({ start, document: wrap(items.slice(start, starts[page + 1])) }));
}
