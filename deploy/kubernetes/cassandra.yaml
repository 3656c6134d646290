apiVersion: v1
kind: Service
metadata:
  name: cassandra
spec:
  clusterIP: None
  publishNotReadyAddresses: true # The first node looks itself up as a seed.
  selector: { app: cassandra }
  ports:
    - { name: cql, port: 9042 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: cassandra
spec:
  serviceName: cassandra
  replicas: 3
  selector:
    matchLabels: { app: cassandra }
  template:
    metadata:
      labels: { app: cassandra }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 300
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: { app: cassandra }
      containers:
        - name: cassandra
          image: cassandra:5.0.9
          # A write is on disk before it is acknowledged. The image has no variable for that.
          args:
            - bash
            - -c
            - >-
              sed -i -e 's/^commitlog_sync:.*/commitlog_sync: batch/' -e '/^commitlog_sync_period/d'
              /etc/cassandra/cassandra.yaml && exec docker-entrypoint.sh cassandra -f
          env:
            - { name: CASSANDRA_CLUSTER_NAME, value: duecast }
            - { name: CASSANDRA_SEEDS, value: "cassandra-0.cassandra,cassandra-1.cassandra" }
            - { name: MAX_HEAP_SIZE, value: 4G }
          ports:
            - { name: cql, containerPort: 9042 }
            - { name: storage, containerPort: 7000 }
          readinessProbe:
            tcpSocket: { port: cql }
          lifecycle:
            preStop:
              exec: { command: [nodetool, drain] }
          resources:
            requests: { cpu: "2", memory: 8Gi }
            limits: { memory: 8Gi }
          volumeMounts:
            - { name: data, mountPath: /var/lib/cassandra }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 100Gi }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: cassandra
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: cassandra }
