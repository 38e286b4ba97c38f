# The tests behind the manual's guarantees and limits, checked by local/docs.test.ts.
# Under each page is the first cell of a table's row, and then each test as its file and the start of its title.

docs/internals/guarantees.md:
  "A router, agent, sidecar or broker is killed":
    - [tests/dapr/soak.test.ts, "with every kind of process killed under load"]
    - [tests/dapr/main-path.test.ts, "$name: kill -9 loses no rule"]
    - [tests/dapr/outbox.test.ts, "with an inbox that %s, the others get 100 events"]
    - [tests/dapr/killed-app.test.ts, "loses nothing with %s"]
    - [tests/dapr/killed-app.test.ts, "a router that is killed while agents invoke it"]
    - [tests/local/consumer-pacing.test.ts, "a crash %s any store write loses nothing"]
    - [tests/dapr/outbox.test.ts, "when the replica that is draining an outbox is killed"]
    - [tests/dapr/consumer-replicas.test.ts, "nothing is lost when the holder is killed"]
  "The broker and the store both fail":
    - [apps/router/src/delivery/delivery.test.ts, "RETRY only when the broker and the store both fail"]
  "A burst waits while Redis is trimmed":
    - [tests/dapr/trimming.test.ts, "a burst of 150,000 waits whole for its agent"]
    - [tests/dapr/trimming.test.ts, "the job deletes only what every group has acknowledged"]
  "An outbox overflows, an event is malformed, or `where` cannot judge a row":
    - [apps/router/src/delivery/delivery.test.ts, "past %o it is a dead letter"]
    - [apps/router/src/delivery/delivery.test.ts, "past its age it is a dead letter"]
    - [tests/dapr/router-limits.test.ts, "through sidecars, $reason is a dead letter"]
    - [tests/local/consumer-filters.test.ts, "a filter that cannot judge a row never passes for false"]
  "One change keeps failing, crashes the process or blocks it":
    - [tests/local/consumer-wakes.test.ts, "a failing wake is retried with backoff"]
    - [tests/local/consumer-pacing.test.ts, "lose only their bad change"]
    - [tests/local/consumer-recovery.test.ts, "dies alone, beside three harmless wakes"]
    - [tests/local/consumer-recovery.test.ts, "is found in its batch, and costs another agent"]
    - [tests/dapr/blocked-handler.test.ts, "a handler that blocks past the default lease"]
  "The model is down for less than `outageMsMax`":
    - [tests/local/consumer-pacing.test.ts, "a provider that fails for an hour"]
    - [tests/local/consumer-outages.test.ts, "of five hours loses none of 2,500 rows"]
    - [tests/local/consumer-outages.test.ts, "sends one probe at a time"]
  "A query leaves the catalog, a key has a backlog, or the clock steps back":
    - [tests/local/consumer-lanes.test.ts, "while the query of %s subscription is missing"]
    - [tests/local/consumer-backlogs.test.ts, "lets 20,000 waiting changes of 20 keys through"]
    - [tests/local/consumer-recovery.test.ts, "when the clock steps back an hour, admitted changes"]
  "A change comes just after a subscribe":
    - [tests/dapr/router-replicas.test.ts, "a subscribe at one replica is honoured at once"]
    - [tests/local/consumer-admission.test.ts, "a delivery that overtakes its subscribe's confirmation"]
  "An agent unsubscribes and subscribes again":
    - [tests/local/consumer-admission.test.ts, "a change from before an unsubscribe and a new subscribe"]
  "A row holds `9007199254740993`":
    - [tests/dapr/main-path.test.ts, "$name: the sample events wake an agent"]
    - [tests/postgres/values.test.ts, "values are exact"]
  "The broker drops deliveries, and a later one comes":
    - [tests/dapr/gaps.test.ts, "when Redis trims what an agent has not read"]
    - [tests/local/consumer-gaps.test.ts, "is reported once, with its size"]
    - [tests/local/consumer-gaps.test.ts, "no false alarm"]
    - [tests/dapr/gaps.test.ts, "on JetStream, which drops a repeated ID"]
  "An agent is killed while loading current rows":
    - [tests/postgres/from-current.test.ts, "under a busy writer and two kills"]
    - [tests/dapr/from-current.test.ts, "under a busy writer and two kills"]
  "A wait or approval is open":
    - [tests/local/replica-kills.test.ts, "an open wait and an approval survive kill -9"]
    - [tests/local/consumer-waits.test.ts, "does not miss a row that matched while its wake ran"]
    - [tests/local/consumer-waits.test.ts, "does not miss a row that was there all along"]
    - [tests/local/consumer-approvals.test.ts, "that was given still ends as row_changed"]
  "A delivery arrives twice, or a handler outlasts the broker's timeout":
    - [tests/local/consumer-admission.test.ts, "a copy wakes no one"]
    - [tests/local/consumer-admission.test.ts, "are remembered for the stated count and age"]
    - [tests/dapr/consumer-replicas.test.ts, "a 75-second handler runs once"]
    - [tests/local/consumer-admission.test.ts, "a reused sequence with other rows"]
  "A wake is retried or split":
    - [tests/local/consumer-wakes.test.ts, "a wake cut short by a crash runs again"]
    - [tests/local/consumer-backlogs.test.ts, "a change has one idempotencyKey through retries"]
  "Two changes share a `key`":
    - [tests/local/consumer-handling.test.ts, "one key never runs twice at once"]
    - [tests/dapr/consumer-replicas.test.ts, "two live replicas never run one key at once"]
    - [tests/local/consumer-handling.test.ts, "a late arrival goes first within 200 ms"]
  "Inboxes refuse or hang":
    - [tests/dapr/outbox.test.ts, "with an inbox that %s, the others get 100 events"]
    - [apps/router/src/delivery/delivery.test.ts, "an inbox that %s delays the others once at most"]
    - [apps/router/src/delivery/delivery.test.ts, "three hundred hanging inboxes"]
  "One subscription, key or customer floods":
    - [tests/local/consumer-lanes.test.ts, "another query's change takes the next free place"]
    - [tests/local/consumer-lanes.test.ts, "and so does another key's"]
    - [tests/local/consumer-spend.test.ts, "one customer sends 100,000 changes"]
  "A journal is full, on the embedded backend or its own component":
    - [tests/local/full-journal.test.ts, "on %s, a paused agent's full journal"]
    - [tests/dapr/full-journal.test.ts, "with a component of its own"]
  "A delivery is redriven":
    - [tests/dapr/redrive.test.ts, "a broken inbox's dead letters are redriven"]
  "Rows flood in, or a handler wakes itself":
    - [tests/local/consumer-pacing.test.ts, "10,000 rows never pass 20 wakes an hour"]
    - [tests/local/budget-kill.test.ts, "the budget holds across kill -9"]
    - [tests/dapr/consumer-replicas.test.ts, "two replicas share one budget"]
    - [tests/local/consumer-pacing.test.ts, "is stopped and reported with only key set"]
    - [tests/local/consumer-pacing.test.ts, "never passes the default budget without a key"]
  "Calls stay within their reserve":
    - [tests/local/replica-kills.test.ts, "two replicas, eight wakes at once and three kills"]
    - [tests/local/consumer-spend.test.ts, "a crash keeps the reservations"]
  "Waiting rows are settled or merged":
    - [tests/local/consumer-stale.test.ts, "of 1,000 queued tickets"]
    - [tests/local/consumer-backlogs.test.ts, "makes 100 changes in 5 wakes"]
  "Anything fails":
    - [tests/local/consumer-wakes.test.ts, "no row or instruction reaches a log or an error"]
    - [apps/router/src/router.test.ts, "DROP for %s, with or without a subscriber"]
    - [tests/local/consumer-tracing.test.ts, "no span holds a row"]
    - [tests/local/consumer-intents.test.ts, "subscribe, update and unsubscribe reach the router, and instructions do not"]
    - [tests/local/consumer-pacing.test.ts, "each attempt leaves an audit record"]
    - [tests/postgres/failures.test.ts, "a wrong password %s is reported, and never shown"]
    - [tests/postgres/failures.test.ts, "an error's code is kept, but not its text"]
  "A row gives orders":
    - [packages/agent-kit/src/mark-as-data.test.ts, "no value, column name, query ID or source ID closes the fence"]
    - [tests/frameworks/adapters.test.ts, "a row that says to unsubscribe"]
  "A caller lacks `ADMIN_TOKEN`":
    - [tests/local/router-operations.test.ts, "with a token, every admin route refuses"]
  "PostgreSQL or the router is down, or a read fails":
    - [tests/postgres/crashes.test.ts, "through 30 kills of the router"]
    - [tests/postgres/changes.test.ts, "after %s, only what changed meanwhile wakes an agent"]
    - [tests/postgres/failures.test.ts, "a failing query keeps its last result"]
    - [tests/postgres/failures.test.ts, "a read that fails after some of its rows"]
    - [tests/postgres/failures.test.ts, "the router starts while the database is down"]
    - [tests/postgres/changes.test.ts, "of two routers on one file only one sends"]
    - [tests/postgres/changes.test.ts, "a router that was frozen past its lease"]
  "A SQL query tries to write, or waits for a lock":
    - [tests/postgres/read-only.test.ts, "a query that would write fails"]
    - [tests/postgres/load.test.ts, "while %i queries wait for a lock"]
  "A Drasi Server's stream breaks":
    - [tests/local/router-replay.test.ts, "the replay fills an outage and a restart"]
    - [tests/interop/embedded-engine.test.ts, "an agent wakes for what an outage or a restart hid"]
    - [tests/local/router-replay.test.ts, "a restarted engine's results all go out"]
    - [tests/local/router-replay.test.ts, "with a server that does not replay, an outage is a gap"]
    - [tests/local/router-replay.test.ts, "a first attach skips what predates it"]
  "The state store loses its latest writes":
    - [apps/router/src/rules/rollback.test.ts, "when the store %s, an idle router stores it again"]
    - [tests/local/intent-rollback.test.ts, "after %s, later changes wake the agent"]
    - [tests/local/consumer-recovery.test.ts, "goes back 500 ms, the agent says so"]
    - [apps/router/src/rules/rollback.test.ts, "goes on when the store %s"]
    - [tests/local/sql-rollback.test.ts, "when the store %s, SQL reports a gap"]
    - [packages/reaction/src/rows/kept-rows.test.ts, "when the store %s, %s stores the rows again"]

docs/reference/adapters.md:
  "`compact`":
    - [tests/local/consumer-tools.test.ts, "63 queries fit the per-query set"]

docs/reference/agent.md:
  "`pacing.concurrency`":
    - [tests/local/consumer-pacing.test.ts, "run no more than concurrency at once"]
    - [tests/local/limits.test.ts, "pacing may be set up to 1,000"]
  "`pacing.batchSize`, `batchBytesMax`, `batchWaitMs`":
    - [tests/local/consumer-pacing.test.ts, "fill up to their size"]
    - [tests/local/consumer-pacing.test.ts, "stay under their byte cap"]
  "`pacing.wakesMax`, `wakesPeriodMs`":
    - [tests/local/consumer-pacing.test.ts, "10,000 rows never pass 20 wakes an hour"]
    - [tests/local/consumer-pacing.test.ts, "what is over it is dropped"]
  "`retry.attemptsMax`, `initialMs`, `maxMs`":
    - [tests/local/consumer-wakes.test.ts, "a failing wake is retried with backoff"]
  "`retry.outageMsMax`":
    - [tests/local/consumer-outages.test.ts, "ends after outageMsMax"]
  "`timeoutMs`":
    - [tests/local/consumer-pacing.test.ts, "a timeout aborts the signal"]
  "`leaseMs`":
    - [tests/dapr/blocked-handler.test.ts, "a handler that blocks past the default lease"]
  "`journal.itemsMax`, `bytesMax`":
    - [tests/local/limits.test.ts, "a journal takes changes up to its bound"]
    - [tests/local/consumer-pacing.test.ts, "a nearly full journal"]
  "`deadLetters.itemsMax`, `bytesMax`":
    - [packages/runtime/src/queue/durable-queue.test.ts, "make room by evicting"]
  "`duplicates.countMax`, `ageMsMax`":
    - [tests/local/consumer-admission.test.ts, "are remembered for the stated count and age"]
    - [packages/consumer/src/journal/fingerprints.test.ts, "a copy 100,000 changes late is known"]
  "`gaps.delayMs`":
    - [tests/local/consumer-gaps.test.ts, "is reported once, with its size"]
  "`decisions.bytesMax`":
    - [tests/local/consumer-explain.test.ts, "a full record forgets its oldest decisions"]
  "`keyCap`":
    - [tests/local/consumer-pacing.test.ts, "is stopped and reported with only key set"]
    - [tests/local/consumer-backlogs.test.ts, "with %j makes %i dead letters of a hot row"]
  "Meets a 429, a 5xx or a connection error, or fails two different wakes in a row":
    - [packages/consumer/src/run/provider-errors.test.ts, "a Retry-After of"]
  "Throws `RetryAfter(ms)`":
    - [tests/local/consumer-outages.test.ts, "RetryAfter(0) waits a little"]
  "Crashes its process":
    - [tests/local/consumer-recovery.test.ts, "dies alone, beside three harmless wakes"]
    - [tests/local/consumer-recovery.test.ts, "is found in its batch"]
    - [tests/local/consumer-wakes.test.ts, "a wake that kills its process every time"]

docs/reference/current-rows.md:
  "`READ_BYTES_MAX`, `READ_TIMEOUT_MS`":
    - [tests/local/router-rows.test.ts, "a result may be as long as readBytesMax"]

docs/reference/limits.md:
  "A packed event":
    - [packages/reaction/src/intake/intake.test.ts, "takes 32 MiB"]
    - [packages/reaction/src/sources/drasi-server/query-result.test.ts, "%s begins just past"]
    - [packages/reaction/src/intake/intake.test.ts, "takes 500,000 rows"]
    - [packages/reaction/src/intake/intake.test.ts, "takes a sequence of 40 digits"]
    - [tests/local/saved-files.test.ts, "emit takes a line of 32 MiB"]
  "Nesting in a row":
    - [packages/reaction/src/intake/intake.test.ts, "takes a row of 128 levels"]
    - [packages/contracts/src/decode-json.test.ts, "256 levels are read and written"]
  "A query file":
    - [packages/reaction/src/queries/query-files.test.ts, "takes a file of 1 MiB"]
  "A SQL result":
    - [tests/postgres/limits.test.ts, "a result may have 200,000 rows"]
    - [tests/postgres/limits.test.ts, "a read of endless %s stops early"]
    - [tests/postgres/limits.test.ts, "a result may have 128 MiB"]
    - [tests/local/sql-row-limits.test.ts, "a row may have %s"]
  "PostgreSQL connections":
    - [tests/postgres/load.test.ts, "50 queries share at most 5 connections"]
    - [tests/postgres/load.test.ts, "however often it is asked, a query runs for at most a fifth"]
  "Rules":
    - [apps/router/src/rules/rule-book.test.ts, "a subscriber may have 1,000 rules"]
    - [apps/router/src/rules/rule-book.test.ts, "a burst cannot pass the limit on all rules"]
  "A name or incarnation":
    - [apps/router/src/rules/rule-book.test.ts, "a field may have 512 bytes"]
  "The router's dead letters":
    - [packages/runtime/src/queue/durable-queue.test.ts, "make room by evicting"]
  "A request to `/mcp` or `/admin`":
    - [tests/local/router-mcp.test.ts, "a request that is not JSON, not UTF-8 or over 1 MiB"]
    - [packages/runtime/src/backends/backend.suite.ts, "routes: exact wins over prefix"]
    - [tests/local/consumer-admin.test.ts, "a body may have been parsed already"]
  "An import":
    - [tests/local/limits.test.ts, "import reads a file of 256 MiB"]
    - [tests/local/limits.test.ts, "an import's body may be"]
  "An admin page":
    - [tests/local/limits.test.ts, "a page may be as long as its limit"]
  "A redrive":
    - [tests/local/limits.test.ts, "a redrive may name 1,000 letters"]
  "Changes in `explain`":
    - [tests/local/limits.test.ts, "the router explains a row's last 20 changes"]
    - [tests/local/limits.test.ts, "an agent explains a row's last 100 changes"]
  "A page of current rows":
    - [tests/local/router-rows.test.ts, "a page has 500 rows or 1 MiB"]
  "Current rows with one key":
    - [tests/local/router-rows.test.ts, "500 rows may share a key"]
  "Results being read at once":
    - [tests/local/router-rows.test.ts, "8 results are read at once"]
  "A delivery":
    - [tests/local/limits.test.ts, "an agent takes a delivery of 40 MiB"]
  "Instructions":
    - [tests/local/consumer-intents.test.ts, "bad commands are refused"]
  "`where`":
    - [tests/local/consumer-handling.test.ts, "bad options are refused at subscribe time"]
  "A list of columns":
    - [tests/local/limits.test.ts, "column lists may name 64 columns"]
    - [tests/local/router-rows.test.ts, "a key may name 64 columns"]
  "`mergedEventIds`":
    - [tests/local/consumer-backlogs.test.ts, "with %i rows of %i updates, a change names"]
  "Audit records":
    - [packages/runtime/src/queue/durable-queue.test.ts, "make room by evicting"]
  "Listed gaps":
    - [tests/local/consumer-gaps.test.ts, "past the latest twenty is still counted"]
  "A `GiveUp` reason":
    - [tests/local/limits.test.ts, "a reason for giving up is kept"]
  "A tool's description":
    - [packages/agent-kit/src/tool.test.ts, "a description is cut to 1,024 characters"]
  "A wait's `note` and `action`":
    - [tests/local/consumer-waits.test.ts, "refuses bad request"]
  "One wake's waits":
    - [tests/local/consumer-waits.test.ts, "3,000 with long notes"]
  "Open waits and approvals":
    - [tests/local/consumer-waits.test.ts, "is refused once open ones take a quarter"]
  "A workflow's input":
    - [tests/dapr/workflow.test.ts, "an input just under 2 MiB runs"]
  "A lane's wakes that await a retry":
    - [tests/local/limits.test.ts, "no new wake starts while 100 wait"]
    - [packages/consumer/src/schedule/plan.test.ts, "in an outage, no new change is tried while 400 wakes wait"]
    - [tests/local/consumer-spend.test.ts, "a customer whose every wake is put off"]
  "Changes in running and waiting wakes":
    - [packages/consumer/src/schedule/plan.test.ts, "once stored wakes hold about 40,000 changes"]
  "Keys that `keyCap` counts":
    - [tests/local/limits.test.ts, "the per-key cap remembers 20,000 keys"]
  "Changes that a late one overtakes":
    - [packages/consumer/src/schedule/key-order.test.ts, "a late change passes at most 1,000 of its key"]
  "Recent changes checked for a new wait":
    - [tests/local/consumer-approvals.test.ts, "ends as row_changed, and a wait finds its current row"]
    - [tests/local/consumer-waits.test.ts, "keeps at most 10,000 changes in the journal"]
  "Runs of delivery numbers, and holes in them":
    - [packages/consumer/src/journal/ledger.test.ts, "past 16 runs of a query"]
    - [packages/consumer/src/journal/ledger.test.ts, "past 2,000 holes the widest are kept"]
  "Separate holes in kept rows' sequences":
    - [tests/local/limits.test.ts, "100 runs of missing sequences"]
  "Sorted copies of current rows":
    - [tests/local/router-rows.test.ts, "32 sorted results are kept"]
    - [tests/local/router-rows.test.ts, "256 MiB of sorted results"]
    - [tests/local/router-rows.test.ts, "a sorted result is kept for a minute"]
  "Events that the MCP reaction knows as repeats":
    - [tests/local/limits.test.ts, "256 events are remembered"]

docs/reference/mcp-client.md:
  "`bufferedMax`, `bufferedPerQueryMax`":
    - [packages/mcp-client/src/live-client.test.ts, "1,000 wait in all"]
    - [packages/mcp-client/src/live-client.test.ts, "past 200 waiting"]
  "`notificationCharactersMax`":
    - [packages/mcp-client/src/live-client.test.ts, "a notification within the limit arrives"]

docs/reference/mcp-reaction.md:
  "`READ_BYTES_MAX`":
    - [packages/reaction/src/rows/kept-rows.test.ts, "a read may be as long as the limit"]
    - [packages/reaction/src/rows/view-service.test.ts, "finds the container"]
    - [packages/reaction/src/rows/view-service.test.ts, "%s is an error"]
    - [tests/local/limits.test.ts, "kept rows may be four times"]
  "`MCP_SESSIONS_MAX`, `MCP_PRINCIPAL_SESSIONS_MAX`":
    - [tests/local/mcp-gateway-guards.test.ts, "sessions are limited for each principal"]
  "`MCP_REQUESTS_PER_SECOND`, `MCP_REQUEST_BURST_MAX`":
    - [tests/local/mcp-gateway-guards.test.ts, "each principal has its own rate"]
  "`MCP_BODY_BYTES_MAX`":
    - [tests/local/mcp-gateway-guards.test.ts, "bad requests are refused"]
  "`MCP_BUFFER_BYTES_MAX`":
    - [tests/local/mcp-gateway-sessions.test.ts, "a buffer of three events"]
  "`MCP_READ_BUFFER_BYTES_MAX`":
    - [tests/local/mcp-gateway-reads.test.ts, "past 64 MiB of different results a read waits"]
  "`MCP_REPLAY_BYTES_MAX`":
    - [tests/local/mcp-gateway-sessions.test.ts, "a resume reaches back as far as the replay limit"]
  "`MCP_SESSION_IDLE_MS`":
    - [tests/local/mcp-gateway-sessions.test.ts, "a session with no stream lasts for its idle time"]

docs/reference/router.md:
  "`DECISIONS_MAX`":
    - [tests/local/router-explain.test.ts, "the record keeps as many decisions as it may"]
  "`OUTBOX_ITEMS_MAX`, `OUTBOX_BYTES_MAX`":
    - [apps/router/src/delivery/delivery.test.ts, "past %o it is a dead letter"]
  "`OUTBOX_TOTAL_ITEMS_MAX`, `OUTBOX_TOTAL_BYTES_MAX`":
    - [apps/router/src/delivery/delivery.test.ts, "past %o it is a dead letter"]
  "`OUTBOX_AGE_MS_MAX`":
    - [apps/router/src/delivery/delivery.test.ts, "past its age it is a dead letter"]

docs/reference/sql-source.md:
  "`timeout`":
    - [tests/postgres/failures.test.ts, "a read past its timeout fails"]

# Bounds that have no row of their own. Each is a named constant in the source.
other:
  "Changes. An integer read as a `bigint`: 4,300 digits":
    - [packages/contracts/src/decode-json.test.ts, "an integer past 4,300 digits"]
  "Drasi Server. The wait for a replay, once a stream opens: 2 seconds":
    - [tests/local/router-replay.test.ts, "with a server that does not replay, an outage is a gap"]
  "Drasi Server. The age of a stored position: 1 second":
    - [tests/local/router-replay.test.ts, "the position is written once a second"]
  "Files. A stored document: Under 1 MiB, escaped":
    - [packages/runtime/src/storage/shared-document.test.ts, "only the change that would pass 1 MiB"]
  "Router. Tries of a message with `--embedded`: 10":
    - [packages/runtime/src/backends/embedded/embedded.test.ts, "the tenth retry is dead-lettered"]
  "Agent. The search for why `where` failed: 40 operations deep":
    - [packages/agent-kit/src/filters/where.test.ts, "the search for the cause stops 40 operations deep"]
  "Agent. Wakes of one of several subscriptions: Nine tenths of the budget":
    - [tests/local/consumer-lanes.test.ts, "with subscriptions %o and overBudget %s, a flood gets"]
  "Queues. Segments kept in memory: 8 MiB; 128 KiB for dead letters and records":
    - [packages/runtime/src/queue/reading.test.ts, "about 8 MiB of segments are kept in memory"]
  "Queues. A busy replica's pause, to let the one with the lease write: 2.5 seconds":
    - [packages/runtime/src/queue/lease.test.ts, "a dead holder delays an append by at most 2.5 s"]
  "MCP reaction. Drasi's description of a query: 1 MiB":
    - [tests/local/limits.test.ts, "Drasi's description of a query"]
  "MCP reaction. Paths of a template tried at the start: 4,096":
    - [apps/mcp-reaction/src/templates/template.test.ts, "4,096 paths are tried"]
  "Current rows. The wait for a missing event; for the view service to catch up: About 2 s; about 5 s":
    - [tests/local/router-rows-sources.test.ts, "from Drasi need its bootstrap"]
    - [tests/local/router-rows-sources.test.ts, "is refused while it stays behind"]
