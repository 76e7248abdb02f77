apiVersion: ray.io/v1
kind: RayService
metadata:
  name: railbed
spec:
  serveConfigV2: ""  # each overlay fills this from deploy/profiles
  excludeHeadPodFromServeSvc: true
  rayClusterDeletionDelaySeconds: 300  # after an upgrade, the old cluster finishes its streams
  rayClusterConfig:
    rayVersion: 2.61.0
    authOptions:
      mode: token
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2
      idleTimeoutSeconds: 300
      securityContext: &container-security
        allowPrivilegeEscalation: false
        capabilities:
          drop: [ALL]

    headGroupSpec:
      resources:
        CPU: "0"  # so that Ray puts no work here
      rayStartParams:
        object-store-memory: &object-store "536870912"  # only grammars pass through it
      template:
        metadata:
          labels:
            app.kubernetes.io/part-of: railbed
            app.kubernetes.io/component: head
        spec:
          securityContext: &pod-security
            runAsNonRoot: true
            runAsUser: 1000
            runAsGroup: 1000
            fsGroup: 1000
            fsGroupChangePolicy: OnRootMismatch
            seccompProfile:
              type: RuntimeDefault
          containers:
            - name: ray
              image: railbed
              securityContext: *container-security
              env:
                # Otherwise Prometheus would need Ray's token, which also runs code. The network policy
                # guards the port instead.
                - &open-metrics {name: RAY_AUTH_SKIP_METRICS, value: "1"}
              resources:
                requests: {cpu: "2", memory: 8Gi}
                limits: {memory: 8Gi}
              ports:
                - {name: gcs-server, containerPort: 6379}
                - {name: dashboard, containerPort: 8265}
                - {name: serve, containerPort: 8000}
                - {name: metrics, containerPort: 8080}
              startupProbe: &ray-has-started
                httpGet: &ray-health {path: /api/healthz, port: 52365}
                periodSeconds: 5
                failureThreshold: 60
              livenessProbe: &ray-is-alive
                httpGet: *ray-health
                periodSeconds: 10
                timeoutSeconds: 5
                failureThreshold: 12
              readinessProbe:
                httpGet: {path: /api/gcs_healthz, port: 8265}
                timeoutSeconds: 5

    # The overlays patch these two groups by position.
    workerGroupSpecs:
      - groupName: replica
        replicas: 1
        minReplicas: 1
        maxReplicas: 1
        rayStartParams:
          object-store-memory: *object-store
        template:
          metadata:
            labels:
              app.kubernetes.io/part-of: railbed
              app.kubernetes.io/component: replica
          spec:
            securityContext: *pod-security
            automountServiceAccountToken: false
            terminationGracePeriodSeconds: 1230
            containers:
              - name: ray
                image: railbed
                securityContext: *container-security
                env:
                  - *open-metrics
                  - name: RAILBED_API_KEYS  # A missing or empty secret stops the start.
                    valueFrom:
                      secretKeyRef: {name: railbed-api-keys, key: keys}
                  - name: HF_TOKEN
                    valueFrom:
                      secretKeyRef: {name: railbed-model-hub, key: token, optional: true}
                  # After SIGTERM, Serve keeps the replica until its replacement is ready, or until
                  # only `drain_s` of this time is left. That gives a replacement 15 minutes.
                  - name: RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S
                    value: "1200"
                envFrom:  # the credentials of the object store that the setting `store` names
                  - secretRef: {name: railbed-store, optional: true}
                ports: &worker-ports
                  - {name: serve, containerPort: 8000}
                  - {name: metrics, containerPort: 8080}
                startupProbe: *ray-has-started
                livenessProbe: *ray-is-alive
                readinessProbe: &proxy-is-serving
                  httpGet: {path: /-/healthz, port: serve}
                  periodSeconds: 5
                  timeoutSeconds: 5
                  failureThreshold: 2
                volumeMounts:
                  - {name: shared-memory, mountPath: /dev/shm}
                  - {name: cache, mountPath: /home/railbed/.cache}
                  - {name: callers, mountPath: /etc/railbed/callers, readOnly: true}
            volumes:
              - name: callers  # for `keys_file`; the kubelet brings changes without a restart
                secret: {secretName: railbed-callers, optional: true}
              - name: shared-memory  # vLLM's processes and NCCL talk through it
                emptyDir: {medium: Memory, sizeLimit: 16Gi}
              - name: cache  # the model's weights
                emptyDir: {}

      - groupName: compiler
        replicas: 1
        minReplicas: 1
        maxReplicas: 1
        resources:  # for two, since a new compiler starts before the old one stops
          CPU: "8"
          compiler: "2"
        rayStartParams:
          object-store-memory: *object-store
        template:
          metadata:
            labels: &compiler-labels
              app.kubernetes.io/part-of: railbed
              app.kubernetes.io/component: compiler
          spec:
            securityContext: *pod-security
            automountServiceAccountToken: false
            # KubeRay sends clients to every worker pod that is ready, and this one's restart would
            # drop their streams. Nothing sets this condition, so the pod works and is never ready.
            readinessGates:
              - conditionType: railbed.invalid/takes-clients
            affinity:
              # An upgrade runs two compilers for a while, and their volume attaches to one node.
              podAffinity:
                requiredDuringSchedulingIgnoredDuringExecution:
                  - topologyKey: kubernetes.io/hostname
                    labelSelector:
                      matchLabels: *compiler-labels
            containers:
              - name: ray
                image: railbed
                securityContext: *container-security
                env:
                  - *open-metrics
                resources:
                  # Room for every worker at its memory cap, the memory cache and Ray.
                  requests: {cpu: "4", memory: 12Gi}
                  limits: {memory: 12Gi}
                ports: *worker-ports
                startupProbe: *ray-has-started
                livenessProbe: *ray-is-alive
                readinessProbe: *proxy-is-serving
                volumeMounts:
                  - {name: cache, mountPath: /home/railbed/.cache}
            volumes:
              - name: cache
                persistentVolumeClaim: {claimName: railbed-grammars}
