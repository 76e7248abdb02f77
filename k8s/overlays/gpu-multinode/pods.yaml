# Two pods with eight GPUs each for the one replica.
- op: replace
  path: /spec/rayClusterConfig/workerGroupSpecs/0/replicas
  value: 2
- op: replace
  path: /spec/rayClusterConfig/workerGroupSpecs/0/minReplicas
  value: 2
- op: replace
  path: /spec/rayClusterConfig/workerGroupSpecs/0/maxReplicas
  value: 2
- op: add
  path: /spec/rayClusterConfig/workerGroupSpecs/0/template/spec/containers/0/resources
  value:
    requests: {cpu: "32", memory: 512Gi, ephemeral-storage: 900Gi}
    limits: {nvidia.com/gpu: "8", memory: 512Gi}
- op: add
  path: /spec/rayClusterConfig/workerGroupSpecs/0/template/spec/tolerations
  value:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
