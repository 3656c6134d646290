apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: duecast

resources:
  - namespace.yaml
  - kafka.yaml
  - cassandra.yaml
  - triton.yaml
  - worker.yaml
  - api.yaml

# Point newName at the place where you pushed the image.
images:
  - { name: duecast, newName: duecast, newTag: 0.2.0 }

configMapGenerator:
  - name: worker-settings
    literals:
      - DUECAST_KAFKA_SERVERS=kafka-0.kafka:9092,kafka-1.kafka:9092,kafka-2.kafka:9092
      - DUECAST_CASSANDRA_HOSTS=cassandra-0.cassandra,cassandra-1.cassandra,cassandra-2.cassandra
      - DUECAST_TRITON_URL=triton:8001
      - DUECAST_REPLICATION_FACTOR=3
      - DUECAST_HTTP_HOST=0.0.0.0
      - DUECAST_HTTP_PORT=6066
