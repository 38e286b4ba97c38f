export { Attachment, type AttachmentOptions } from "./sources/drasi-server/attachment.ts";
export { ResultIntake } from "./sources/drasi-server/result-intake.ts";
export type { ResultTaker } from "./sources/result-taker.ts";
export {
  componentName,
  type Environment,
  flagVariable,
  optionalVariable,
  requiredVariable,
  wholeNumberVariable,
} from "./environment.ts";
export { identifyMessage, type MessageIdentity } from "./intake/identify-message.ts";
export { type IntakeOptions, readPackedEvent, resultsTopic, wrapPackedEvent } from "./intake/intake.ts";
export { JsonScanner } from "./intake/json-scanner.ts";
export { ScanError } from "./intake/json-syntax.ts";
export { packChanges } from "./intake/pack-changes.ts";
export {
  type ChangeEvent,
  type Changes,
  type ControlEvent,
  type Operation,
  operations,
  type PackedEvent,
  type TraceContext,
} from "./intake/packed-event.ts";
export {
  type LoadedQueries,
  loadQuerySource,
  nameSetting,
  namesSetting,
  type QuerySource,
  textSetting,
  warnOfExtensions,
} from "./queries/query-source.ts";
export { eventRoute, type Outcome, querySubscription, unknownQueryRoute } from "./sources/dapr/query-subscription.ts";
export { intakeLimits, type Refusal, type RefusalReason, unknownQuery } from "./intake/refusal.ts";
export { SequenceWatch } from "./intake/sequence-watch.ts";
export { type Arrival, type EventRecord, fingerprintOf, newEventRecord, recordEvent } from "./rows/event-record.ts";
export { KeptRows } from "./rows/kept-rows.ts";
export { keyHashOfRow } from "./rows/key-index.ts";
export { TimeSlice } from "@drasi-agent-router/runtime";
export { readRowVariables } from "./rows/row-variables.ts";
export { ReadError } from "./rows/read-error.ts";
export {
  defaultReadLimits,
  type ReadLimits,
  type RowSource,
  type SourceRows,
  withinReadLimit,
} from "./rows/row-source.ts";
export { serverResults } from "./sources/drasi-server/server-results.ts";
export { type ViewServiceAddress, viewService } from "./rows/view-service.ts";
export { checkSqlSettings, type SqlQuery, type SqlSettings, sqlQueryOf, sqlSettings } from "./queries/sql-settings.ts";
export { type DatabaseAddress, parseDatabaseAddress } from "./sources/sql/address.ts";
export type { Database } from "./sources/sql/database.ts";
export { openDatabase } from "./sources/sql/open-database.ts";
export { SqlError } from "./sources/sql/sql-error.ts";
export { SqlSource } from "./sources/sql/sql-source.ts";
export { tryQuery } from "./sources/sql/trial.ts";
export { planTriggers } from "./sources/sql/triggers.ts";
export { InvalidCursorError } from "./history/cursor.ts";
export { Histories } from "./history/histories.ts";
export { QueryHistory } from "./history/query-history.ts";
export type { HistoryPage, KeptChange } from "./history/reader.ts";
export { answerHistory, type HistoryAnswer, historyAdminRoutes, historyRequestFields } from "./history/routes.ts";
export type { FoundChange } from "./history/row-search.ts";
export {
  type HistorySetting,
  type HistorySettings,
  historySetting,
  historySettingsOf,
  readHistoryDefault,
} from "./history/settings.ts";
export type { EventContext } from "./history/writer.ts";
export { exportLines } from "./history/export-lines.ts";
