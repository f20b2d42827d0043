[{targets: ["scorer:9718"]}] # for docker-compose.yml; deploy/local writes its own
