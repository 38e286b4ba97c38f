namespace AgentRouter;

/** The number of a packed event within its query. It can exceed 2^53. */
@minValue(0)
scalar Sequence extends integer;

/** Milliseconds since 1970. */
@minValue(0)
scalar Timestamp extends integer;

/** One result of a query. Its columns are not part of the protocol. */
model Row is Record<unknown>;

/** The query whose result changed, and the source's time for the change. */
model ChangeSource {
  queryId: NonEmptyString;
  ts_ms: Timestamp;
}

model InsertPayload {
  source: ChangeSource;
  after: Row;
}

model UpdatePayload {
  source: ChangeSource;
  before: Row;
  after: Row;
}

model DeletePayload {
  source: ChangeSource;
  before: Row;
}

alias Change<Op, Payload> = {
  `op`: Op;
  seq: Sequence;

  /** When the router unpacked the change. It may differ on a retry. */
  ts_ms: Timestamp;

  payload: Payload;
};

/** A row entered the result. */
model InsertEvent {
  ...Change<"i", InsertPayload>;
}

/** A row of the result changed. */
model UpdateEvent {
  ...Change<"u", UpdatePayload>;
}

/** A row left the result. */
model DeleteEvent {
  ...Change<"d", DeletePayload>;
}

/** One change for one subscriber. `eventId` names the event's query, sequence and operation. */
model AgentDelivery {
  schemaVersion: 1;
  routerId: RouterId;
  subscriptionIncarnation: NonEmptyString;
  eventId: NonEmptyString;
  event: InsertEvent | UpdateEvent | DeleteEvent;
}
