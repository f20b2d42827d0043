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
  # With the engine moved, or the feed broken, a gap from the engine says nothing about the rater.
  - source_matchers: [alertname = EngineShift, item = ""]
    target_matchers: ['alertname =~ "RaterBias|RaterItemBias"']
    equal: [programme]
  - source_matchers: [alertname = EngineShift]
    target_matchers: [alertname = RaterItemBias]
    equal: [programme, item]
  - source_matchers: [alertname = EngineShift]
    target_matchers: [alertname = RaterBias]
    equal: [programme]
  - source_matchers: [cause = feed, severity = page, alertname != ScorerDown]
    target_matchers: ['alertname =~ "Rater.*"', severity = warning]
    equal: [programme]

receivers:
  - name: warnings
  - name: pager
