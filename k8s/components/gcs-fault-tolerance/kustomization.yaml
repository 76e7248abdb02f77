# Keeps Ray's state in Redis, so that replicas go on serving while the head restarts.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - redis.yaml
patches:
  - patch: |
      apiVersion: ray.io/v1
      kind: RayService
      metadata:
        name: railbed
      spec:
        rayClusterConfig:
          gcsFaultToleranceOptions:
            redisAddress: railbed-redis:6379
            redisPassword:
              valueFrom:
                secretKeyRef: {name: railbed-redis, key: password}
  - patch: |
      $patch: delete
      apiVersion: policy/v1
      kind: PodDisruptionBudget
      metadata:
        name: railbed-head
