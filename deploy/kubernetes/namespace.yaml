apiVersion: v1
kind: Namespace
metadata:
  name: duecast
---
# The servers take no passwords here, so other namespaces get in only by a label.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: ingress
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {}
    - from:
        - namespaceSelector:
            matchLabels: { duecast-kafka-client: "true" }
      ports:
        - { port: 9092 }
        - { port: 8400 }
    - from:
        - namespaceSelector:
            matchLabels: { duecast-monitoring: "true" }
      ports:
        - { port: 6066 }
        - { port: 8002 }
