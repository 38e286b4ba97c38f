export { ContractError } from "./contract-error.ts";
export { AgentDelivery, ListQueriesResponse } from "./cross-field-rules.ts";
export { decodeJson } from "./decode-json.ts";
export { encodeJson } from "./encode-json.ts";
export { rowEventId } from "./event-id.ts";
export {
  ChangeSource,
  DeleteEvent,
  DeletePayload,
  InsertEvent,
  InsertPayload,
  ListQueriesRequest,
  Operation,
  Query,
  RouterId,
  type Row,
  SubscribeRequest,
  SubscribeResponse,
  Subscriber,
  ToolError,
  UnsubscribeRequest,
  UnsubscribeResponse,
  UpdateEvent,
  UpdatePayload,
} from "./generated/models.ts";
export { schemas } from "./generated/schemas.ts";
export { JsonNumber, type JsonValue } from "./json-value.ts";
export { parse, parseCatalog, toWire } from "./parse.ts";
export { resolvedSchema } from "./resolved-schema.ts";
export { agentDeadLetterTopic, agentInboxTopic, routerDeadLetterTopic } from "./topics.ts";
