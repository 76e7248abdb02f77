# The replica needs both of its pods.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: railbed-replicas
spec:
  minAvailable: 2
