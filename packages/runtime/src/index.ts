export { AdminError, CodedError, ConfigError, describeError, describeIssue, StorageError } from "./errors.ts";
export { holderHasDied, newHolderName } from "./holder-name.ts";
export { KeyedTurns } from "./keyed-turns.ts";
export { knownOptions } from "./known-options.ts";
export type { Backend, LossRisk, RouterCall, Registration, ServiceSpec, ToolResult } from "./ports/backend.ts";
export {
  type Backoff,
  backoffMs,
  type Clock,
  monotonicMs,
  type Random,
  randomToken,
  sleep,
  systemClock,
} from "./ports/clock.ts";
export { callerOf, type HttpRequest, type HttpResponse, jsonResponse, type Route } from "./ports/http.ts";
export { type Logger, silentLogger } from "./ports/log.ts";
export {
  type Disposition,
  type Message,
  PublishError,
  type Publisher,
  type PublishOptions,
  type Subscription,
} from "./ports/messaging.ts";
export type { StateIndex, StateStore } from "./ports/state.ts";
export type { TopicSummary, Topics } from "./ports/topics.ts";
export { type DocumentFormat, decodeDocument, encodeDocument, parseStoredItem } from "./storage/document-format.ts";
export { readKey, SharedDocument, type Storage } from "./storage/shared-document.ts";
export { Alarm } from "./alarm.ts";
export { TimeSlice } from "./time-slice.ts";
export { type QueueKind, queueKind } from "./queue/control.ts";
export { type DeadLetter, DeadLetters, type NewDeadLetter } from "./queue/dead-letters.ts";
export { DurableQueue, type QueueItem } from "./queue/durable-queue.ts";
export { BoundedLog } from "./queue/bounded-log.ts";
export { type QueueBounds, type QueueItemRef, unbounded, weightOf } from "./queue/entries.ts";
export { groupWeightMax } from "./queue/queue-store.ts";
export { Lease, LeaseLost } from "./queue/lease.ts";
export { metricsPage } from "./operations/metrics.ts";
export { rowKeyHash, type TypedKey, typedKeyHash, writtenKeyHash } from "./operations/row-key.ts";
export { type Span, startSpan, traceparentOf } from "./operations/tracing.ts";
export { secretMatcher } from "./secret.ts";
export { isLoopback, refuseOtherSite } from "./backends/browser-guard.ts";
export { type RouteServer, routeServer } from "./backends/route-server.ts";
export { MemoryStore } from "./backends/memory/store.ts";
export { readBody } from "./backends/request-body.ts";
export { freshReads } from "./storage/fresh-reads.ts";
export {
  inspectSidecar,
  type RetryEvidence,
  type SidecarFacts,
  type SidecarInspector,
} from "./backends/dapr/inspection.ts";
export { lossRisksOf, supportedDaprVersions, supportOf } from "./backends/dapr/loss-risks.ts";
