import { z } from "zod";
import { asciiJson, checkEncoded, type DocumentFormat, upgradesWithin, wasEncodedLast } from "./document-format.ts";
import type { Revision } from "./revisions.ts";

/** A shared document as it is stored. */
export interface Envelope<Content> extends Revision {
  content: Content;
}

/** Building a schema is slow, and thousands of documents share a few formats. */
const schemas = new WeakMap<z.ZodType, z.ZodType>();
const contentLabel = ',"content":';

export function envelopeFormat<Content>(format: DocumentFormat<Content>): DocumentFormat<Envelope<Content>> {
  const content = format.schema;
  const schema = schemas.get(content) ?? z.object({ revision: z.int(), tokens: z.array(z.string()), content });
  schemas.set(content, schema);
  return {
    ...format,
    schema: schema as z.ZodType<Envelope<Content>>,
    upgrades: upgradesWithin("content", format.upgrades),
  };
}

/** Takes the content as `asciiJson` gives it, which the writer has made already to see whether anything changed. */
export function encodeEnvelope(
  format: DocumentFormat<unknown>,
  { revision, tokens }: Revision,
  contentJson: string,
): string {
  const head = asciiJson({ format_version: format.version, revision, tokens });
  return checkEncoded(format, `${head.slice(0, -1)}${contentLabel}${contentJson}}`);
}

/** What `asciiJson` gives for content just decoded from `text`. If this process wrote that, it need not be made again. */
export function contentJsonOf(format: DocumentFormat<unknown>, text: string | undefined, content: unknown): string {
  if (text === undefined || !wasEncodedLast(format, text)) return asciiJson(content);
  return text.slice(text.indexOf(contentLabel) + contentLabel.length, -1);
}
