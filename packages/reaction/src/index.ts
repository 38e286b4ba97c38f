export { Attachment } from "./attach/attachment.ts";
export { ResultIntake, type ResultTaker } from "./attach/result-intake.ts";
export { serverUrls } from "./attach/server-address.ts";
export {
  componentName,
  type Environment,
  flagVariable,
  optionalVariable,
  requiredVariable,
  wholeNumberVariable,
} from "./environment.ts";
export { identifyMessage, type MessageIdentity } from "./identify-message.ts";
export { type IntakeOptions, readPackedEvent, resultsTopic, wrapPackedEvent } from "./intake.ts";
export { JsonScanner } from "./json-scanner.ts";
export { ScanError } from "./json-syntax.ts";
export { packChanges } from "./pack-changes.ts";
export {
  type ChangeEvent,
  type Changes,
  type ControlEvent,
  type Operation,
  operations,
  type PackedEvent,
  type TraceContext,
} from "./packed-event.ts";
export {
  type LoadedQueries,
  loadQuerySource,
  nameSetting,
  namesSetting,
  type QuerySource,
  textSetting,
  warnOfExtensions,
} from "./query-source.ts";
export { eventRoute, type Outcome, querySubscription, unknownQueryRoute } from "./query-subscription.ts";
export { intakeLimits, type Refusal, type RefusalReason, unknownQuery } from "./refusal.ts";
export { SequenceWatch } from "./sequence-watch.ts";
