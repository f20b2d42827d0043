apiVersion: 1
providers:
  - {name: Raterwatch, folder: Raterwatch, type: file, options: {path: /etc/grafana/dashboards}}
