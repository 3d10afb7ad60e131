# Needs NVIDIA's device plugin, and a Secret `tilegate-tls` with tls.crt, tls.key and ca.crt.
apiVersion: v1
kind: Service
metadata:
  name: tilegate
spec:
  # Headless: a cluster address would pin each client's one gRPC connection to one replica.
  clusterIP: None
  selector:
    app.kubernetes.io/name: tilegate
  ports:
    - name: grpc
      port: 8001
      targetPort: grpc
---
apiVersion: apps/v1
kind: StatefulSet # so that each replica keeps the plans that it built for its GPU
metadata:
  name: tilegate
spec:
  serviceName: tilegate
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: tilegate
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tilegate
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8002"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      shareProcessNamespace: true # the pod's first process reaps the steps of a killed Triton
      terminationGracePeriodSeconds: 50
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile:
          type: RuntimeDefault
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
          effect: NoSchedule
      containers:
        - name: tilegate
          image: tilegate:0.1.0
          ports:
            - name: grpc
              containerPort: 8001
            - name: metrics
              containerPort: 8002
          resources:
            requests:
              cpu: "16" # decoding is the limit; a CPU limit would add throttling to the latency
              memory: 16Gi
            limits:
              memory: 16Gi
              nvidia.com/gpu: 1
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          # /health answers 200 only while pictures pass through all five steps.
          startupProbe:
            httpGet: {path: /health, port: metrics}
            periodSeconds: 5
            failureThreshold: 360 # the first start builds the plans
          readinessProbe:
            httpGet: {path: /health, port: metrics}
            periodSeconds: 2
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /health, port: metrics}
            periodSeconds: 10
            failureThreshold: 18 # the supervisor restarts Triton itself, and gets time to
          lifecycle:
            preStop:
              exec:
                command: [sleep, "5"] # to leave the Service before it stops answering
          volumeMounts:
            - {name: tls, mountPath: /etc/tilegate/tls, readOnly: true}
            - {name: plans, mountPath: /var/cache/tilegate}
            - {name: shared-memory, mountPath: /dev/shm}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: tls
          secret:
            secretName: tilegate-tls
            defaultMode: 288 # 0440
        - name: shared-memory
          emptyDir: {medium: Memory, sizeLimit: 4Gi}
        - name: scratch
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: plans
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 4Gi
