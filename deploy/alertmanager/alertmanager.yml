# Add your own integrations to the two receivers.
route:
  receiver: warnings
  group_by: [programme, alertname] # one digest for each rule
  group_wait: 1m
  group_interval: 30m
  repeat_interval: 24h
  routes:
    - matchers: [severity = page]
      receiver: pager
      group_by: [programme, alertname, rater] # one page for each drifting rater
      group_wait: 10s
      group_interval: 5m
      repeat_interval: 4h

inhibit_rules:
  # From the catalogue of rules, by deploy/prometheus/generate.py.
  - source_matchers: [alertname = EngineShift, item = ""]
    target_matchers: ['alertname =~ "RaterBias|RaterItemBias"']
    equal: [programme]
  - source_matchers: [alertname = EngineShift]
    target_matchers: ['alertname =~ "RaterBias|RaterItemBias"', item = ""]
    equal: [programme]
  - source_matchers: [alertname = EngineShift]
    target_matchers: ['alertname =~ "RaterBias|RaterItemBias"']
    equal: [programme, item]
  - source_matchers: [alertname = EngineScale, item = ""]
    target_matchers: ['alertname =~ "RaterBias|RaterItemBias|ShewhartAdministration|ShewhartGroup|MeanDifference|StandardizedMeanDifference|LowKappa|LowCorrelation"']
    equal: [programme]
  - source_matchers: [alertname = EngineScale]
    target_matchers: ['alertname =~ "RaterBias|RaterItemBias|ShewhartAdministration|ShewhartGroup|MeanDifference|StandardizedMeanDifference|LowKappa|LowCorrelation"', item = ""]
    equal: [programme]
  - source_matchers: [alertname = EngineScale]
    target_matchers: ['alertname =~ "RaterBias|RaterItemBias|ShewhartAdministration|ShewhartGroup|MeanDifference|StandardizedMeanDifference|LowKappa|LowCorrelation"']
    equal: [programme, item]
  # End of the catalogue.
  # While the monitor cannot keep up, its warnings are old. The console says so on every page.
  - source_matchers: ['alertname =~ "Monitor.*"']
    target_matchers: ['alertname =~ "Rater.*"', severity = warning]
    equal: [programme]

receivers:
  - name: warnings
  - name: pager
