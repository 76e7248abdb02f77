apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: railbed
spec:
  jobLabel: app.kubernetes.io/part-of  # gives job="railbed", which every query selects
  selector:
    matchLabels:
      app.kubernetes.io/part-of: railbed
  podMetricsEndpoints:
    - port: metrics
      interval: 15s
