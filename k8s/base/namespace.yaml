apiVersion: v1
kind: Namespace
metadata:
  name: railbed
  labels:
    pod-security.kubernetes.io/enforce: restricted
