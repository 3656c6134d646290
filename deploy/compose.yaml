# One machine with an NVIDIA GPU. Ports are published on loopback, where the commands look for them.
name: duecast

services:
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,CONTROLLER://:9093,INTERNAL://:9094
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INTERNAL://kafka:9094
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,CONTROLLER:PLAINTEXT,INTERNAL:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      # Replayed history carries old timestamps, which retention would delete at once.
      KAFKA_LOG_RETENTION_MS: -1
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:9094", --list]
      interval: 15s
      start_period: 2m

  cassandra:
    image: cassandra:5.0.9
    restart: unless-stopped
    ports: ["127.0.0.1:9042:9042"]
    environment:
      MAX_HEAP_SIZE: 2G
    # A lone node must have a write on disk before it acknowledges it. The image has no variable for that.
    command:
      - bash
      - -c
      - >-
        sed -i -e 's/^commitlog_sync:.*/commitlog_sync: batch/' -e '/^commitlog_sync_period/d'
        /etc/cassandra/cassandra.yaml && exec docker-entrypoint.sh cassandra -f
    volumes: ["cassandra:/var/lib/cassandra"]
    healthcheck:
      test: [CMD, cqlsh, -e, SELECT release_version FROM system.local]
      interval: 15s
      start_period: 3m

  triton:
    image: nvcr.io/nvidia/tritonserver:26.06-py3
    restart: unless-stopped
    ports: ["127.0.0.1:8001:8001"]
    command:
      - tritonserver
      - --model-repository=/models
      - --model-control-mode=explicit
      - --load-model=*
      # Or one model that does not load would take the others out of service.
      - --strict-readiness=false
      - --exit-on-error=false
    volumes:
      - type: bind
        source: ${MODEL_REPOSITORY:?set it to the absolute path of a model repository}
        target: /models
        read_only: true
    shm_size: 1gb
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: 1, capabilities: [gpu] }
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8000/v2/health/ready"]
      interval: 15s
      start_period: 3m

  worker:
    image: duecast:0.2.0
    build: { context: .., dockerfile: deploy/Dockerfile }
    restart: unless-stopped
    ports: ["127.0.0.1:6066:6066"]
    environment: &settings
      DUECAST_KAFKA_SERVERS: kafka:9094
      DUECAST_CASSANDRA_HOSTS: cassandra
      DUECAST_TRITON_URL: triton:8001
      DUECAST_REPLICATION_FACTOR: 1
      DUECAST_HTTP_HOST: 0.0.0.0
    stop_grace_period: 1m
    depends_on: &servers
      kafka: { condition: service_healthy }
      cassandra: { condition: service_healthy }
      triton: { condition: service_healthy }
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - from urllib.request import urlopen; urlopen("http://127.0.0.1:6066/health")
      interval: 15s
      start_period: 1m

  api:
    image: duecast:0.2.0
    build: { context: .., dockerfile: deploy/Dockerfile }
    command: [serve, --host, 0.0.0.0]
    restart: unless-stopped
    ports: ["127.0.0.1:8400:8400"]
    environment:
      <<: *settings
      DUECAST_API_TOKEN: ${DUECAST_API_TOKEN:?set it to a secret of 16 characters or more}
      DUECAST_DECISION_TOKEN: # from the shell, if it is set there
    depends_on: *servers

volumes:
  kafka:
  cassandra:
