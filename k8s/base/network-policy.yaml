# Ray's ports run code for whoever reaches them, and vLLM's ports between nodes ask for no token.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: railbed
spec:
  podSelector: &our-pods
    matchLabels:
      app.kubernetes.io/part-of: railbed
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: *our-pods
    - ports:  # the API, which asks for a key
        - port: 8000
    - from:  # the operator deploys through Ray's dashboard
        - namespaceSelector: {}
          podSelector:
            matchLabels:
              app.kubernetes.io/component: kuberay-operator
      ports:
        - port: 8265
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
      ports:
        - port: 8080
