// Generated from typespec/ by `npm run generate`. Do not edit.

export type SchemaName =
  | "AgentDelivery"
  | "ChangeSource"
  | "DeleteEvent"
  | "DeletePayload"
  | "IdentityPart"
  | "InsertEvent"
  | "InsertPayload"
  | "ListQueriesRequest"
  | "ListQueriesResponse"
  | "NonEmptyString"
  | "Operation"
  | "Query"
  | "RouterId"
  | "Row"
  | "Sequence"
  | "SubscribeRequest"
  | "SubscribeResponse"
  | "Subscriber"
  | "Timestamp"
  | "ToolError"
  | "UnsubscribeRequest"
  | "UnsubscribeResponse"
  | "UpdateEvent"
  | "UpdatePayload";

export type JsonSchema = { readonly [keyword: string]: unknown };

/** JSON Schemas (2020-12) by model name. They refer to each other as `<name>.json`. */
export const schemas: Readonly<Record<SchemaName, JsonSchema>> = {
  "AgentDelivery": {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "$id": "AgentDelivery.json",
    "type": "object",
    "properties": {
      "schemaVersion": {
        "type": "number",
        "const": 1
      },
      "routerId": {
        "$ref": "RouterId.json"
      },
      "subscriptionIncarnation": {
        "$ref": "NonEmptyString.json"
      },
      "eventId": {
        "$ref": "NonEmptyString.json"
      },
      "event": {
        "anyOf": [
          {
            "$ref": "InsertEvent.json"
          },
          {
            "$ref": "UpdateEvent.json"
          },
          {
            "$ref": "DeleteEvent.json"
          }
        ]
      }
    },
    "required": [
      "schemaVersion",
      "routerId",
      "subscriptionIncarnation",
      "eventId",
      "event"
    ],
    "description": "One change for one subscriber. `eventId` names the event's query, sequence and operation.",
    "additionalProperties": false
  },
  "ChangeSource": {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "$id": "ChangeSource.json",
    "type": "object",
    "properties": {
      "queryId": {
        "$ref": "NonEmptyString.json"
      },
      "ts_ms": {
        "$ref": "Timestamp.json"
      }
    },
    "required": [
      "queryId",
      "ts_ms"
    ],
    "description": "The query whose result changed, and the source's time for the change.",
    "additionalProperties": false
  },
  "DeleteEvent": {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "$id": "DeleteEvent.json",
    "type": "object",
    "properties": {
      "op": {
        "type": "string",
        "const": "d"
      },
      "seq": {
        "$ref": "Sequence.json"
      },
      "ts_ms": {
        "$ref": "Timestamp.json",
        "description": "When the router unpacked the change. It may differ on a retry."
      },
      "payload": {
        "$ref": "DeletePayload.json"
      }
    },
    "required": [
      "op",
      "seq",
      "ts_ms",
      "payload"
    ],
    "description": "A row left the result.",
    "additionalProperties": false
  },
  "DeletePayload": {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "$id": "DeletePayload.json",
    "type": "object",
    "properties": {
      "source": {
        "$ref": "ChangeSource.json"
      },
      "before": {
        "$ref": "Row.json"
      }
    },
    "required": [
      "source",
      "before"
    ],
    "additionalProperties": false
  },
  "IdentityPart": {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "$id": "IdentityPart.json",
    "type": "string",
    "pattern": "^[^/\\t-\\r\\u001c-\\u0020\\u0085\\u00a0\\u1680\\u2000-\\u200a\\u2028\\u2029\\u202f\\u205f\\u3000]+$",
    "description": "A namespace or an app ID: no slash and no whitespace.",
    "not": {
      "pattern": "\\n"
    }
  },
  "InsertEvent": {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "$id": "InsertEvent.json",
    "type": "object",
    "properties": {
      "op": {
        "type": "string",
        "const": "i"
      },
      "seq": {
        "$ref": "Sequence.json"
      },
      "ts_ms": {
        "$ref": "Timestamp.json",
        "description": "When the router unpacked the change. It may differ on a retry."
      },
      "payload": {
        "$ref": "InsertPayload.json"
      }
    },
    "required": [
      "op",
      "seq",
      "ts_ms",
      "payload"
    ],
    "description": "A row entered the result.",
    "additionalProperties": false
  },
  "InsertPayload": {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "$id": "InsertPayload.json",
    "type": "object",
    "properties": {
      "source": {
        "$ref": "ChangeSource.json"
      },
      "after": {
        "$ref": "Row.json"
      }
    },
    "required": [
      "source",
      "after"
    ],
    "additionalProperties": false
  },
  "ListQueriesRequest": {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "$id": "ListQueriesRequest.json",
    "type": "object",
    "properties": {},
    "description": "Asks for the catalog.",
    "additionalProperties": false
  },
  "ListQueriesResponse": {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "$id": "ListQueriesResponse.json",
    "type": "object",
    "properties": {
      "protocol_version": {
        "type": "number",
        "const": 1
      },
      "router_id": {
        "$ref": "RouterId.json"
      },
      "queries": {
        "type": "array",
        "items": {
          "$ref": "Query.json"
        }
      }
    },
    "required": [
      "protocol_version",
      "router_id",
      "queries"
    ],
    "description": "The catalog. No query ID appears twice.",
    "additionalProperties": false
  },
  "NonEmptyString": {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "$id": "NonEmptyString.json",
    "type": "string",
    "minLength": 1
  },
  "Operation": {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "$id": "Operation.json",
    "type": "string",
    "enum": [
      "i",
      "u",
      "d"
    ],
    "description": "What happened to a row: insert, update or delete."
  },
  "Query": {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "$id": "Query.json",
    "type": "object",
    "properties": {
      "query_id": {
        "$ref": "NonEmptyString.json"
      },
      "title": {
        "$ref": "NonEmptyString.json"
      },
      "description": {
        "$ref": "NonEmptyString.json"
      },
      "usage": {
        "$ref": "NonEmptyString.json"
      }
    },
    "required": [
      "query_id",
      "title",
      "description"
    ],
    "description": "A continuous query that agents may subscribe to.",
    "additionalProperties": false
  },
  "RouterId": {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "$id": "RouterId.json",
    "type": "string",
    "pattern": "^[^/\\t-\\r\\u001c-\\u0020\\u0085\\u00a0\\u1680\\u2000-\\u200a\\u2028\\u2029\\u202f\\u205f\\u3000]+/[^/\\t-\\r\\u001c-\\u0020\\u0085\\u00a0\\u1680\\u2000-\\u200a\\u2028\\u2029\\u202f\\u205f\\u3000]+$",
    "description": "The router's namespace and app ID, joined by a slash.",
    "not": {
      "pattern": "\\n"
    }
  },
  "Row": {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "$id": "Row.json",
    "type": "object",
    "properties": {},
    "description": "One result of a query. Its columns are not part of the protocol.",
    "additionalProperties": true
  },
  "Sequence": {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "$id": "Sequence.json",
    "type": "integer",
    "minimum": 0,
    "description": "The number of a packed event within its query. It can exceed 2^53."
  },
  "SubscribeRequest": {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "$id": "SubscribeRequest.json",
    "type": "object",
    "properties": {
      "query_id": {
        "$ref": "NonEmptyString.json"
      },
      "operations": {
        "type": "array",
        "items": {
          "$ref": "Operation.json"
        },
        "minItems": 1,
        "maxItems": 3,
        "uniqueItems": true,
        "description": "A set: its order means nothing."
      },
      "subscriber": {
        "$ref": "Subscriber.json"
      },
      "subscription_incarnation": {
        "$ref": "NonEmptyString.json"
      }
    },
    "required": [
      "query_id",
      "operations",
      "subscriber",
      "subscription_incarnation"
    ],
    "description": "Creates a rule, or replaces the operations of the rule with this incarnation.",
    "additionalProperties": false
  },
  "SubscribeResponse": {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "$id": "SubscribeResponse.json",
    "type": "object",
    "properties": {
      "query_id": {
        "$ref": "NonEmptyString.json"
      },
      "operations": {
        "type": "array",
        "items": {
          "$ref": "Operation.json"
        },
        "minItems": 1,
        "maxItems": 3,
        "uniqueItems": true,
        "description": "A set: its order means nothing."
      },
      "subscription_incarnation": {
        "$ref": "NonEmptyString.json"
      },
      "topic_name": {
        "$ref": "NonEmptyString.json"
      },
      "status": {
        "anyOf": [
          {
            "type": "string",
            "const": "created"
          },
          {
            "type": "string",
            "const": "updated"
          }
        ]
      }
    },
    "required": [
      "query_id",
      "operations",
      "subscription_incarnation",
      "topic_name",
      "status"
    ],
    "description": "The rule as stored, and the inbox that its deliveries go to.",
    "additionalProperties": false
  },
  "Subscriber": {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "$id": "Subscriber.json",
    "type": "object",
    "properties": {
      "namespace": {
        "$ref": "IdentityPart.json"
      },
      "app_id": {
        "$ref": "IdentityPart.json"
      },
      "agent_name": {
        "$ref": "NonEmptyString.json"
      }
    },
    "required": [
      "namespace",
      "app_id",
      "agent_name"
    ],
    "description": "An agent. Its three names are compared byte for byte.",
    "additionalProperties": false
  },
  "Timestamp": {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "$id": "Timestamp.json",
    "type": "integer",
    "minimum": 0,
    "description": "Milliseconds since 1970."
  },
  "ToolError": {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "$id": "ToolError.json",
    "type": "object",
    "properties": {
      "code": {
        "anyOf": [
          {
            "type": "string",
            "const": "invalid_arguments"
          },
          {
            "type": "string",
            "const": "unknown_query"
          },
          {
            "type": "string",
            "const": "incarnation_conflict"
          },
          {
            "type": "string",
            "const": "state_unavailable"
          }
        ]
      },
      "message": {
        "$ref": "NonEmptyString.json"
      }
    },
    "required": [
      "code",
      "message"
    ],
    "description": "Why a tool call failed. After `state_unavailable` the change may or may not have been made.",
    "additionalProperties": false
  },
  "UnsubscribeRequest": {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "$id": "UnsubscribeRequest.json",
    "type": "object",
    "properties": {
      "query_id": {
        "$ref": "NonEmptyString.json"
      },
      "subscriber": {
        "$ref": "Subscriber.json"
      },
      "subscription_incarnation": {
        "$ref": "NonEmptyString.json"
      }
    },
    "required": [
      "query_id",
      "subscriber",
      "subscription_incarnation"
    ],
    "description": "Removes the rule with this incarnation.",
    "additionalProperties": false
  },
  "UnsubscribeResponse": {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "$id": "UnsubscribeResponse.json",
    "type": "object",
    "properties": {
      "query_id": {
        "$ref": "NonEmptyString.json"
      },
      "removed": {
        "type": "boolean"
      }
    },
    "required": [
      "query_id",
      "removed"
    ],
    "description": "The rule is gone. `removed` is false if there was none.",
    "additionalProperties": false
  },
  "UpdateEvent": {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "$id": "UpdateEvent.json",
    "type": "object",
    "properties": {
      "op": {
        "type": "string",
        "const": "u"
      },
      "seq": {
        "$ref": "Sequence.json"
      },
      "ts_ms": {
        "$ref": "Timestamp.json",
        "description": "When the router unpacked the change. It may differ on a retry."
      },
      "payload": {
        "$ref": "UpdatePayload.json"
      }
    },
    "required": [
      "op",
      "seq",
      "ts_ms",
      "payload"
    ],
    "description": "A row of the result changed.",
    "additionalProperties": false
  },
  "UpdatePayload": {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "$id": "UpdatePayload.json",
    "type": "object",
    "properties": {
      "source": {
        "$ref": "ChangeSource.json"
      },
      "before": {
        "$ref": "Row.json"
      },
      "after": {
        "$ref": "Row.json"
      }
    },
    "required": [
      "source",
      "before",
      "after"
    ],
    "additionalProperties": false
  }
};
