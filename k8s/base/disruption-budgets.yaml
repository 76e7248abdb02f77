# Whole numbers only: a RayCluster has no scale for a percentage or maxUnavailable to refer to.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: railbed-replicas
spec:
  minAvailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/part-of: railbed
      app.kubernetes.io/component: replica
---
# Without GCS fault tolerance, the whole Ray cluster goes with its head.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: railbed-head
spec:
  minAvailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/part-of: railbed
      app.kubernetes.io/component: head
