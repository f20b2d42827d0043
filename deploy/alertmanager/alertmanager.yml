# Add your own integrations to the two receivers.
route:
  receiver: warnings
  group_by: [programme, alertname]
  routes:
    - matchers: [severity = page]
      receiver: pager

receivers:
  - name: warnings
  - name: pager
