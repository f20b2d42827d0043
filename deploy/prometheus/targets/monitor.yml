[{targets: ["monitor:9717"]}] # for docker-compose.yml; deploy/local writes its own
