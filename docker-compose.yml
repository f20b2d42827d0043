# The whole stack on one host. First run deploy/secrets, and then:
#   RATERWATCH_SCALE=1-4 docker compose up                      to watch your own scores
#   RATERWATCH_SCALE=1-4 docker compose --profile simulated up  to add a simulated feed
x-check: &check {interval: 10s, timeout: 8s, retries: 12}

x-worker: &worker
  build: {context: ., dockerfile: deploy/Dockerfile}
  restart: unless-stopped
  secrets: [token]
  environment:
    RATERWATCH_KAFKA: kafka:19092
    RATERWATCH_REDIS: redis://redis:6379
    RATERWATCH_SCALE: ${RATERWATCH_SCALE:?set RATERWATCH_SCALE to the scale of your scores, such as 1-4}
    RATERWATCH_HOST: 0.0.0.0
    RATERWATCH_TOKEN_FILE: /run/secrets/token
  depends_on:
    kafka: {condition: service_healthy}
    redis: {condition: service_healthy}

services:
  kafka:
    image: apache/kafka:4.1.1
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,STACK://:19092,CONTROLLER://:9094
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,STACK://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,STACK:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: STACK
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9094
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      <<: *check
      test: [CMD, /opt/kafka/bin/kafka-cluster.sh, cluster-id, --bootstrap-server, "kafka:19092"]

  redis:
    image: redis:7.4.6
    restart: unless-stopped
    command: [redis-server, --appendonly, "yes", --save, ""]
    volumes: ["redis:/data"]
    healthcheck:
      <<: *check
      test: [CMD, redis-cli, ping]

  monitor:
    <<: *worker
    command: [monitor]
    ports: ["127.0.0.1:9717:9717"]
    healthcheck:
      <<: *check
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9717/readyz')"]

  scorer:
    <<: *worker
    command: [scorer, --models, /models, --rubrics, /rubrics]
    volumes: ["./models:/models:ro", "./rubrics:/rubrics:ro"]
    healthcheck:
      <<: *check
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9718/readyz')"]

  feed:
    <<: *worker
    profiles: [simulated]
    restart: "no"
    entrypoint: [sh, -c, "raterwatch simulate --out scores.parquet && raterwatch send scores.parquet"]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    environment:
      RATERWATCH_CONSOLE_URL: ${RATERWATCH_CONSOLE_URL:-http://127.0.0.1:9717}
      RATERWATCH_RUNBOOK_URL: ${RATERWATCH_RUNBOOK_URL:-docs/alerts.md}
    secrets: [{source: token, target: /etc/prometheus/token}]
    volumes:
      - ./deploy/prometheus/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/prometheus/rules.yml:/etc/prometheus/rules.yml:ro
      - ./deploy/prometheus/targets:/etc/prometheus/targets:ro
      - prometheus:/prometheus
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9090/-/ready"]

  alertmanager:
    image: prom/alertmanager:v0.28.1
    restart: unless-stopped
    ports: ["127.0.0.1:9093:9093"]
    volumes: ["./deploy/alertmanager:/etc/alertmanager:ro", "alertmanager:/alertmanager"]
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9093/-/ready"]

  grafana:
    image: grafana/grafana:12.1.1
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    secrets: [grafana_password]
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/secrets/grafana_password
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/on-call.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:3000/api/health"]

secrets:
  token: {file: deploy/.secrets/token}
  grafana_password: {file: deploy/.secrets/grafana_password}

volumes: {kafka: {}, redis: {}, prometheus: {}, alertmanager: {}, grafana: {}}
