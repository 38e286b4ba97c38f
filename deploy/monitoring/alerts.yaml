# A series of the router or the MCP reaction appears at its first count, which increase() would miss. So those rules
# also ask, with "unless ... offset", whether the series is new.
groups:
  - name: drasi-router
    rules:
      - alert: DrasiRouterAbsent
        expr: absent(drasi_router_rules)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No router's metrics are being scraped.
          description: Run "drasi list reaction", then "drasi-agent-router doctor" in the router's container.
      - alert: DrasiRouterOutboxStuck
        expr: drasi_router_outbox_oldest_age_seconds > 300
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: An inbox has refused a delivery for over five minutes.
          description: '"drasi-agent-router status" names the agent and the last error.'
      - alert: DrasiRouterDeferring
        expr: rate(drasi_router_events_total{outcome="deferred"}[2m]) > 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: The router can neither publish nor store changes of {{ $labels.query }}.
          description: '"drasi-agent-router doctor" tries the state store and the broker.'
      - alert: DrasiRouterDeadLetters
        expr: >-
          increase(drasi_router_dead_letters_total[15m]) > 0
          or (drasi_router_dead_letters_total > 0 unless drasi_router_dead_letters_total offset 15m)
        labels: { severity: warning }
        annotations:
          summary: The router made dead letters ({{ $labels.reason }}).
          description: See "drasi-agent-router dead-letters list", mend the cause, and redrive.
      - alert: DrasiSqlQueryFailing
        expr: drasi_sql_failing == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: The SQL query {{ $labels.query }} cannot be read, so its changes wake nobody.
          description: '"drasi-agent-router doctor --queries DIR --database URL" shows the error and the fix.'
  - name: drasi-agents
    rules:
      - alert: DrasiAgentJournalFilling
        # At 0.9 the agent stops taking deliveries.
        expr: drasi_agent_journal_full_ratio > 0.8
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The journal of {{ $labels.agent }} is nearly full.
          description: Changes come faster than it finishes them. Filter or batch them, or raise its budget.
      - alert: DrasiAgentBehind
        expr: drasi_agent_journal_oldest_age_seconds > 900 and drasi_agent_paused == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A change has waited over fifteen minutes for {{ $labels.agent }}.
          description: '"drasi-agent-router explain" says what it waits for.'
      - alert: DrasiAgentWakesFailing
        expr: >-
          sum without (result) (rate(drasi_agent_wakes_total{result="failed"}[10m]))
          / sum without (result) (rate(drasi_agent_wakes_total[10m])) > 0.5
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Most wakes of {{ $labels.agent }} fail.
          description: Its handler throws or times out. See the agent's log.
      - alert: DrasiAgentDeadLetters
        expr: increase(drasi_agent_dead_letters_total[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: The agent {{ $labels.agent }} made dead letters ({{ $labels.reason }}).
          description: List them with "drasi-agent-router dead-letters", mend the cause, and redrive.
      - alert: DrasiAgentMissedDeliveries
        # Every replica gives the same count.
        expr: max by (agent, router) (increase(drasi_agent_missed_deliveries_total[1h])) > 0
        labels: { severity: critical }
        annotations:
          summary: Deliveries for {{ $labels.agent }} were lost on the way.
          description: '"drasi-agent-router status --agent-url URL" gives the query and the times. Does the broker trim?'
      - alert: DrasiAgentSubscriptionNotActive
        expr: drasi_agent_subscriptions{status!="active"} > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The agent {{ $labels.agent }} has a subscription that is {{ $labels.status }}.
          description: It cannot reach the router, or the router refused. See the agent's log.
      - alert: DrasiAgentLaneStuck
        expr: drasi_agent_lanes{state=~"outage|suspended"} > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: A subscription of {{ $labels.agent }} has made no progress for ten minutes ({{ $labels.state }}).
          description: Its changes are kept. "drasi-agent-router status --agent-url URL" names the query and the cause.
  - name: drasi-live
    rules:
      - alert: DrasiMcpReadsFailing
        expr: rate(drasi_mcp_reads_total{outcome!="ok"}[5m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: MCP clients cannot read rows ({{ $labels.outcome }}).
          description: See the reaction's log, and Drasi's view service.
      - alert: DrasiServerDetached
        expr: drasi_attach_connected == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Changes of {{ $labels.query }} may be lost.
          description: The Drasi Server cannot be reached, or does not run this query.
