# promtool test rules alerts.test.yaml
rule_files: [alerts.yaml]
tests:
  - name: a healthy system raises nothing, even with old dead letters, a few failures and a paused agent
    interval: 1m
    input_series:
      - { series: drasi_router_rules, values: 3x40 }
      - { series: drasi_router_outbox_oldest_age_seconds, values: 300x40 }
      - { series: 'drasi_router_events_total{outcome="routed"}', values: 0+60x40 }
      - { series: drasi_router_dead_letters_total, values: 4x40 }
      - { series: drasi_agent_journal_full_ratio, values: 0.8x40 }
      - { series: drasi_agent_journal_oldest_age_seconds, values: 0+60x40 }
      - { series: drasi_agent_paused, values: 1x40 }
      - { series: 'drasi_agent_wakes_total{result="failed"}', values: 0+1x40 }
      - { series: 'drasi_agent_wakes_total{result="finished"}', values: 0+9x40 }
      - { series: drasi_agent_dead_letters_total, values: 2x40 }
      - { series: 'drasi_agent_subscriptions{status="active"}', values: 2x40 }
      - { series: 'drasi_agent_lanes{state="ready"}', values: 2x40 }
      - { series: 'drasi_agent_lanes{state="outage"}', values: 0x40 }
      - { series: 'drasi_mcp_reads_total{outcome="ok"}', values: 0+5x40 }
      - { series: drasi_attach_connected, values: 1x40 }
      - { series: drasi_sql_failing, values: 0x40 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 30m, exp_samples: [] }
  - name: each fault raises its alert, a router's very first dead letter included
    interval: 1m
    input_series:
      - { series: drasi_router_outbox_oldest_age_seconds, values: 0+60x40 }
      - { series: 'drasi_router_events_total{outcome="deferred"}', values: 0+60x40 }
      - { series: drasi_router_dead_letters_total, values: _x25 1x15 }
      - { series: drasi_agent_journal_full_ratio, values: 0.85x40 }
      - { series: drasi_agent_journal_oldest_age_seconds, values: 0+60x40 }
      - { series: drasi_agent_paused, values: 0x40 }
      - { series: 'drasi_agent_wakes_total{result="failed"}', values: 0+9x40 }
      - { series: 'drasi_agent_wakes_total{result="finished"}', values: 0+1x40 }
      - { series: drasi_agent_dead_letters_total, values: 0x25 1x15 }
      - { series: 'drasi_agent_subscriptions{status="unavailable"}', values: 1x40 }
      - { series: 'drasi_agent_lanes{state="suspended"}', values: 1x40 }
      - { series: 'drasi_mcp_reads_total{outcome="unavailable"}', values: 0+5x40 }
      - { series: drasi_agent_missed_deliveries_total, values: 0x20 45000x20 }
      - { series: drasi_attach_connected, values: 0x40 }
      - { series: drasi_sql_failing, values: 1x40 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="DrasiRouterAbsent"}', value: 1 }
          - { labels: '{alertname="DrasiRouterOutboxStuck"}', value: 1 }
          - { labels: '{alertname="DrasiRouterDeferring"}', value: 1 }
          - { labels: '{alertname="DrasiRouterDeadLetters"}', value: 1 }
          - { labels: '{alertname="DrasiSqlQueryFailing"}', value: 1 }
          - { labels: '{alertname="DrasiAgentJournalFilling"}', value: 1 }
          - { labels: '{alertname="DrasiAgentBehind"}', value: 1 }
          - { labels: '{alertname="DrasiAgentWakesFailing"}', value: 1 }
          - { labels: '{alertname="DrasiAgentDeadLetters"}', value: 1 }
          - { labels: '{alertname="DrasiAgentMissedDeliveries"}', value: 1 }
          - { labels: '{alertname="DrasiAgentSubscriptionNotActive"}', value: 1 }
          - { labels: '{alertname="DrasiAgentLaneStuck"}', value: 1 }
          - { labels: '{alertname="DrasiMcpReadsFailing"}', value: 1 }
          - { labels: '{alertname="DrasiServerDetached"}', value: 1 }
  - name: a SQL query that fails for a minute raises nothing, and one that goes on failing is named
    interval: 1m
    input_series:
      - { series: 'drasi_sql_failing{query="brief"}', values: 0 0 1 1 0 0 }
      - { series: 'drasi_sql_failing{query="lasting"}', values: 0 1 1 1 1 0 }
    alert_rule_test:
      - alertname: DrasiSqlQueryFailing
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, query: lasting }
            exp_annotations:
              summary: The SQL query lasting cannot be read, so its changes wake nobody.
              description: '"drasi-agent-router doctor --queries DIR --database URL" shows the error and the fix.'
      - { alertname: DrasiSqlQueryFailing, eval_time: 5m, exp_alerts: [] }
  - name: a short outage and a spent budget raise nothing, and an outage that lasts is named
    interval: 1m
    input_series:
      - { series: 'drasi_agent_lanes{agent="Brief",state="outage"}', values: 0x5 1x7 0x6 }
      - { series: 'drasi_agent_lanes{agent="Busy",state="over_budget"}', values: 1x20 }
      - { series: 'drasi_agent_lanes{agent="Lasting",state="outage"}', values: 1x15 0x4 }
    alert_rule_test:
      - alertname: DrasiAgentLaneStuck
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, agent: Lasting, state: outage }
            exp_annotations:
              summary: A subscription of Lasting has made no progress for ten minutes (outage).
              description: Its changes are kept. "drasi-agent-router status --agent-url URL" names the query and the cause.
      - { alertname: DrasiAgentLaneStuck, eval_time: 18m, exp_alerts: [] }
  - name: a new gap raises one alert for all replicas, for an hour, and an old one raises none
    interval: 1m
    input_series:
      - { series: 'drasi_agent_missed_deliveries_total{agent="New",instance="1"}', values: 0x5 1x70 }
      - { series: 'drasi_agent_missed_deliveries_total{agent="New",instance="2"}', values: 0x5 1x70 }
      - { series: 'drasi_agent_missed_deliveries_total{agent="Old",instance="1"}', values: 9x75 }
    alert_rule_test:
      - alertname: DrasiAgentMissedDeliveries
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: critical, agent: New }
            exp_annotations:
              summary: Deliveries for New were lost on the way.
              description: '"drasi-agent-router status --agent-url URL" gives the query and the times. Does the broker trim?'
      - { alertname: DrasiAgentMissedDeliveries, eval_time: 70m, exp_alerts: [] }
