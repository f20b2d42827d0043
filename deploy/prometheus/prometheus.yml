# Addresses come from targets/*.yml and the workers' token from `token`, both beside this file,
# so that every deployment can share it.
global:
  scrape_interval: 5s
  evaluation_interval: 5s
  external_labels: # for the alerts' links; needs --enable-feature=expand-external-labels before Prometheus 3
    console: ${RATERWATCH_CONSOLE_URL}
    runbook: ${RATERWATCH_RUNBOOK_URL}

rule_files: [rules.yml]

scrape_configs:
  - job_name: raterwatch-monitor
    file_sd_configs: [{files: ["targets/monitor*.yml"]}]
    authorization: {credentials_file: token}
  - job_name: raterwatch-scorer
    file_sd_configs: [{files: ["targets/scorer*.yml"]}]
    authorization: {credentials_file: token}

alerting:
  alertmanagers:
    - file_sd_configs: [{files: ["targets/alertmanager*.yml"]}]
