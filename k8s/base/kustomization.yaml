# Apply an overlay, not this: it has no Serve config, and its replicas have no size.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - rayservice.yaml
  - grammar-cache.yaml
  - disruption-budgets.yaml
  - network-policy.yaml
  - ../../deploy/profiles
