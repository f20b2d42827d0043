# promtool test rules deploy/prometheus/rules.test.yml
rule_files: [rules.yml]
evaluation_interval: 1m
group_eval_order: [raterwatch-scoring, raterwatch-feed]

tests:
  - name: two workers make one alert, which says who, how much, since when, why and what next
    interval: 1m
    external_labels: {console: "http://console", runbook: alerts.md}
    input_series:
      - {series: 'raterwatch_alert{instance="a", programme="p", rule="rater_drift", rater="r 1", direction="harsh"}', values: -0.5x5}
      - {series: 'raterwatch_alert{instance="b", programme="p", rule="rater_drift", rater="r 1", direction="harsh"}', values: -0.5x5}
      - {series: 'raterwatch_alert_n{programme="p", rule="rater_drift", rater="r 1", cause="rater", next_step="Pause."}', values: 31x5}
      - {series: 'raterwatch_alert_since_timestamp_seconds{programme="p", rule="rater_drift", rater="r 1"}', values: 1773129600x5}
    alert_rule_test:
      - {eval_time: 0m, alertname: RaterDrift, exp_alerts: []}
      - eval_time: 2m
        alertname: RaterDrift
        exp_alerts:
          - exp_labels: {programme: p, rule: rater_drift, rater: r 1, direction: harsh, severity: page}
            exp_annotations:
              summary: Rater r 1 has drifted from their peers, or stands far from them
              description: "-0.50 (harsh), since 2026-03-10 08:00:00 +0000 UTC, n = 31. Likely cause: rater."
              next_step: Pause.
              console_url: http://console/rater?rater=r+1
              runbook_url: alerts.md#raterdrift

  - name: an alert clears when the monitor says so, and a quiet night is silent
    interval: 1m
    input_series:
      - {series: 'raterwatch_alert{programme="p", rule="rater_bias", rater="r"}', values: 0.4x5 stale}
      - {series: 'raterwatch_events_total{programme="p"}', values: 900x600}
      - {series: 'raterwatch_rejected_total{programme="p"}', values: 30x600}
      - {series: 'raterwatch_consumer_lag_records{programme="p"}', values: 0x600}
      - {series: 'raterwatch_figures_age_seconds{programme="p"}', values: 1x600}
      - {series: 'raterwatch_paired_responses{programme="p"}', values: 300x600}
      - {series: 'raterwatch_unpaired_responses{programme="p", missing="machine"}', values: 90x600}
      - {series: 'raterwatch_unpaired_responses{programme="p", missing="human"}', values: 0+5x600}
    promql_expr_test:
      - {expr: &firing 'count by (alertname) (ALERTS{alertstate="firing"})', eval_time: 4m, exp_samples: [{labels: '{alertname="RaterBias"}', value: 1}]}
      - {expr: *firing, eval_time: 8m, exp_samples: []}
      - {expr: *firing, eval_time: 10h, exp_samples: []}

  - name: a dead worker pages, and its alerts do not resolve
    interval: 1m
    input_series:
      - {series: 'raterwatch_alert{programme="p", rule="rater_bias", rater="r"}', values: 0.4x5 stale}
      - {series: 'raterwatch_events_total{programme="p"}', values: 900x5 stale}
      - {series: 'raterwatch_consumer_lag_records{programme="p"}', values: 0x5 stale}
      - {series: 'raterwatch_scorer_consumer_lag_records{programme="p"}', values: 0x5 stale}
    promql_expr_test:
      - expr: *firing
        eval_time: 12h
        exp_samples:
          - {labels: '{alertname="RaterBias"}', value: 1}
          - {labels: '{alertname="MonitorDown"}', value: 1}
          - {labels: '{alertname="ScorerDown"}', value: 1}

  - name: a worker that never came up pages
    interval: 1m
    input_series: [{series: 'up{job="raterwatch-monitor"}', values: 0x5}]
    promql_expr_test: [{expr: *firing, eval_time: 3m, exp_samples: [{labels: '{alertname="MonitorDown"}', value: 1}]}]

  - name: a worker that keeps crashing pages
    interval: 1m
    input_series:
      - {series: 'up{job="raterwatch-monitor"}', values: 1 0 0 1 0 0 1 0 0 1 0 0 1}
      - {series: 'raterwatch_events_total{programme="p"}', values: 5 stale _ 5 stale _ 5 stale _ 5 stale _ 5}
    promql_expr_test: [{expr: *firing, eval_time: 12m, exp_samples: [{labels: '{alertname="MonitorDown"}', value: 1}]}]

  - name: each way for a feed to break, one to a programme; a backlog that shrinks is not one
    interval: 1m
    input_series:
      - {series: 'raterwatch_figures_age_seconds{programme="no-redis"}', values: 0+60x90}
      - {series: 'raterwatch_events_total{programme="no-kafka"}', values: 5x90}
      - {series: 'raterwatch_events_total{programme="stuck"}', values: 5x90}
      - {series: 'raterwatch_consumer_lag_records{programme="stuck"}', values: 7x90}
      - {series: 'raterwatch_events_total{programme="slow"}', values: 0+1000x90}
      - {series: 'raterwatch_consumer_lag_records{programme="slow"}', values: 0+5000x90}
      - {series: 'raterwatch_events_total{programme="catching-up"}', values: 0+9000x90}
      - {series: 'raterwatch_consumer_lag_records{programme="catching-up"}', values: 900000-9000x90}
      - {series: 'raterwatch_rejected_total{programme="catching-up"}', values: 0+9x90}
      - {series: 'raterwatch_unpaired_responses{programme="no-engine", missing="machine"}', values: 0+10x90}
      - {series: 'raterwatch_paired_responses{programme="no-engine"}', values: 300x90}
      - {series: 'raterwatch_engine_counts{programme="no-engine", engine="e1"}', values: 1x90}
      - {series: 'raterwatch_unpaired_responses{programme="humans-only", missing="machine"}', values: 0+10x90}
      - {series: 'raterwatch_paired_responses{programme="humans-only"}', values: 300x90}
      - {series: 'raterwatch_events_total{programme="rejects"}', values: 0+100x90}
      - {series: 'raterwatch_rejected_total{programme="rejects"}', values: 0+10x90}
      - {series: 'raterwatch_consumer_lag_records{programme="rejects"}', values: 0x90}
    promql_expr_test:
      - expr: count by (alertname, programme) (ALERTS{alertstate="firing"})
        eval_time: 80m
        exp_samples:
          - {labels: '{alertname="MonitorBlind", programme="no-redis"}', value: 1}
          - {labels: '{alertname="MonitorBlind", programme="no-kafka"}', value: 1}
          - {labels: '{alertname="MonitorFallingBehind", programme="stuck"}', value: 1}
          - {labels: '{alertname="MonitorFallingBehind", programme="slow"}', value: 1}
          - {labels: '{alertname="EngineScoresMissing", programme="no-engine"}', value: 1}
          - {labels: '{alertname="RejectsRising", programme="rejects"}', value: 1}

  - name: a day of engine scores without a human one warns
    interval: 1m
    input_series:
      - {series: 'up{job="raterwatch-monitor"}', values: 1x1600}
      - {series: 'raterwatch_unpaired_responses{programme="p", missing="human"}', values: 0+1x1600}
      - {series: 'raterwatch_paired_responses{programme="p"}', values: 300x1600}
    promql_expr_test:
      - {expr: *firing, eval_time: 20h, exp_samples: []}
      - {expr: *firing, eval_time: 26h, exp_samples: [{labels: '{alertname="HumanScoresMissing"}', value: 1}]}
