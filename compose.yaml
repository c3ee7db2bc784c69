# Kafka, a learner and a server on one machine. docs/deployment.md says how to use it.
name: stream-bandit

x-bandit: &bandit
  build: .
  depends_on:
    kafka: {condition: service_healthy}
  restart: unless-stopped
  init: true
  stop_grace_period: 30s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

# For both the learner and the server. Any setting of docs/settings.md can be added.
x-settings: &settings
  STREAM_BANDIT_BROKERS: kafka:19092
  STREAM_BANDIT_NAME: ${STREAM_BANDIT_NAME:-shop}
  STREAM_BANDIT_WINDOW: ${STREAM_BANDIT_WINDOW:-10m}

x-probe: &probe
  interval: 10s
  timeout: 10s
  start_period: 3m

services:
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    stop_grace_period: 30s
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: SERVICES://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: SERVICES://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: SERVICES:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: SERVICES
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # A topic that a stray producer made would get Kafka's retention, and not the bandit's.
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
    healthcheck:
      <<: *probe
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]

  learner:
    <<: *bandit
    command: [run]
    environment:
      <<: *settings
      STREAM_BANDIT_METRICS_PORT: "9464"
    healthcheck:
      <<: *probe
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/healthz')"]

  server:
    <<: *bandit
    command: [serve]
    ports: ["127.0.0.1:8000:8000"]
    environment:
      <<: *settings
      STREAM_BANDIT_HOST: 0.0.0.0
      STREAM_BANDIT_PORT: "8000"
      STREAM_BANDIT_TOKEN: ${STREAM_BANDIT_TOKEN:?set it in .env to a secret that callers will send}
    healthcheck:
      <<: *probe
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]

volumes:
  kafka:
