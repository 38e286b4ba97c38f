import {
  type Attributes,
  isSpanContextValid,
  ROOT_CONTEXT,
  type Span,
  type SpanContext,
  SpanKind,
  trace,
} from "@opentelemetry/api";

export type { Span };

const traceparentForm = /^[0-9a-f]{2}-([0-9a-f]{32})-([0-9a-f]{16})-([0-9a-f]{2})$/;

/**
 * Starts a span that continues the first of the W3C `traceparent`s, and links to the others. With no OpenTelemetry SDK
 * in the process it records nothing, and has its parent's context. Attributes must hold no row and no instructions.
 */
export function startSpan(name: string, traceparents: readonly (string | undefined)[], attributes: Attributes): Span {
  const contexts = traceparents.some(Boolean) ? [...new Set(traceparents)].flatMap(spanContextOf) : [];
  const parent = contexts.shift();
  const options = { kind: SpanKind.CONSUMER, attributes, links: contexts.map((context) => ({ context })) };
  const context = parent ? trace.setSpanContext(ROOT_CONTEXT, parent) : ROOT_CONTEXT;
  return trace.getTracer("drasi-agent-router").startSpan(name, options, context);
}

export function traceparentOf(span: Span): string | undefined {
  const context = span.spanContext();
  const flags = context.traceFlags.toString(16).padStart(2, "0");
  return isSpanContextValid(context) ? `00-${context.traceId}-${context.spanId}-${flags}` : undefined;
}

function spanContextOf(traceparent: string | undefined): SpanContext[] {
  const [, traceId = "", spanId = "", flags = ""] = traceparentForm.exec(traceparent ?? "") ?? [];
  const context = { traceId, spanId, traceFlags: Number.parseInt(flags, 16), isRemote: true };
  return flags !== "" && isSpanContextValid(context) ? [context] : [];
}
