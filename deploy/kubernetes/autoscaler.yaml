# The metric comes from Prometheus Adapter, by the rule in ../prometheus-adapter.yaml.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: tilegate
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: StatefulSet
    name: tilegate
  minReplicas: 2
  maxReplicas: 8
  metrics:
    - type: Pods
      pods:
        metric:
          name: tilegate_queue_milliseconds
        target:
          type: AverageValue
          averageValue: "5"
  behavior:
    # Queue time soars near saturation, so the ratio to its target would ask for every replica.
    scaleUp:
      policies:
        - {type: Pods, value: 1, periodSeconds: 120}
    scaleDown:
      stabilizationWindowSeconds: 900
      policies:
        - {type: Pods, value: 1, periodSeconds: 300}
