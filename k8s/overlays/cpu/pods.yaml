# A small pod for each replica, and a smaller compiler.
- op: replace
  path: /spec/rayClusterConfig/workerGroupSpecs/0/maxReplicas
  value: 3  # one is for a surge
- op: add
  path: /spec/rayClusterConfig/workerGroupSpecs/0/resources
  value: {CPU: "2", replica: "1"}
- op: add
  path: /spec/rayClusterConfig/workerGroupSpecs/0/template/spec/containers/0/resources
  value:
    requests: {cpu: "2", memory: 10Gi}
    limits: {memory: 10Gi}
- op: add
  path: /spec/rayClusterConfig/workerGroupSpecs/0/template/spec/containers/0/env/-
  # vLLM would start a thread for each of the node's cores, whatever the pod's share.
  value: {name: VLLM_CPU_OMP_THREADS_BIND, value: nobind}
- op: replace
  path: /spec/rayClusterConfig/workerGroupSpecs/1/resources/CPU
  value: "2"
- op: replace
  path: /spec/rayClusterConfig/workerGroupSpecs/1/template/spec/containers/0/resources/requests/cpu
  value: "1"
