apiVersion: v1
kind: Service
metadata:
  name: triton
spec:
  selector: { app: triton }
  ports:
    - { name: grpc, port: 8001 }
    - { name: metrics, port: 8002 }
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: models
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: { storage: 1Gi }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: triton
spec:
  replicas: 1
  strategy: { type: Recreate } # The old pod holds the GPU and the volume.
  selector:
    matchLabels: { app: triton }
  template:
    metadata:
      labels: { app: triton }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000 }
      tolerations:
        - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
      initContainers:
        # Makes the folder on a new volume. Below the mount, or lost+found would count as a model.
        - name: make-repository
          image: nvcr.io/nvidia/tritonserver:26.06-py3
          command: [mkdir, -p, /models/repository]
          volumeMounts:
            - { name: models, mountPath: /models }
      containers:
        - name: triton
          image: nvcr.io/nvidia/tritonserver:26.06-py3
          args:
            - tritonserver
            - --model-repository=/models/repository
            - --model-control-mode=explicit
            - --load-model=*
            # Or one model that does not load would take the others out of service.
            - --strict-readiness=false
            - --exit-on-error=false
          ports:
            - { name: http, containerPort: 8000 }
            - { name: grpc, containerPort: 8001 }
            - { name: metrics, containerPort: 8002 }
          startupProbe:
            httpGet: { path: /v2/health/live, port: http }
            failureThreshold: 30
          livenessProbe:
            httpGet: { path: /v2/health/live, port: http }
          readinessProbe:
            httpGet: { path: /v2/health/ready, port: http }
          resources:
            requests: { cpu: "2", memory: 4Gi }
            limits: { memory: 8Gi, nvidia.com/gpu: 1 }
          volumeMounts:
            - { name: models, mountPath: /models }
      volumes:
        - name: models
          persistentVolumeClaim: { claimName: models }
