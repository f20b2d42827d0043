[{targets: ["alertmanager:9093"]}] # for docker-compose.yml; deploy/local writes its own
