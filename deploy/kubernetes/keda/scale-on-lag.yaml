# Needs KEDA, and a Prometheus that scrapes the workers.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: streamproc
  labels:
    app.kubernetes.io/name: streamproc
spec:
  scaleTargetRef:
    name: streamproc
  # The fewest workers must have memory for all live points. Workers beyond the shard count would be idle.
  minReplicaCount: 2
  maxReplicaCount: 4
  advanced:
    horizontalPodAutoscalerConfig:
      # Moving a shard makes lag of its own, which must not call for the next move.
      behavior:
        scaleUp:
          stabilizationWindowSeconds: 120
        scaleDown:
          stabilizationWindowSeconds: 900
          policies:
            - {type: Pods, value: 1, periodSeconds: 600}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring:9090
        query: sum(streamproc_lag_records{app="streamproc", stage="input"})
        # Records of lag for each worker. Divide it by the points in a record, if they are packed.
        threshold: "100000"
