apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: railbed
spec:
  groups:
    - name: railbed
      rules:
        # Each process sets its gauges in its health check, and Ray drops them when it stops.
        - alert: RailbedNoReplica
          expr: absent(ray_railbed_requests_in_flight{job="railbed"})
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: No replica is running, so no request is answered.

        - alert: RailbedNoCompiler
          expr: absent(ray_railbed_compile_queue_depth{job="railbed"})
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: The compiler is down. Grammars that a replica has not cached get 503.

        - alert: RailbedServerErrors
          expr: |
            sum by (code) (rate(ray_railbed_errors_total{job="railbed",
              code=~"internal_error|engine_unavailable|compiler_unavailable"}[5m])) > 0
          for: 10m
          labels: {severity: critical}
          annotations:
            summary: Requests keep failing with {{ $labels.code }}. See the replicas' logs.

        - alert: RailbedOverloaded
          expr: sum(rate(ray_railbed_errors_total{job="railbed", code="overloaded"}[5m])) > 0.1
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: Requests keep getting 429. Raise replicas.max, or compiler.workers if its queue is long.

        - alert: RailbedInvalidAnswers
          expr: |
            sum(rate(ray_railbed_final_checks_total{job="railbed", outcome="invalid"}[15m]))
              / sum(rate(ray_railbed_final_checks_total{job="railbed"}[15m])) > 0.05
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Over 5% of answers fail the final check. See checked_after for the schemas in use.

        - alert: RailbedCompilerBacklog
          expr: max(ray_railbed_compile_queue_depth{job="railbed"}) > 32
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: New grammars are queueing. Give the compiler more workers and cores.

        - alert: RailbedSlowMasks
          expr: |
            histogram_quantile(0.95, sum by (le) (
              rate(ray_railbed_mask_seconds_per_token_bucket{job="railbed"}[5m]))) > 0.01
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: Some grammars cost over 10 ms a token, which every request in their batch pays.

        - alert: RailbedKVCacheFull
          expr: max(ray_vllm_kv_cache_usage_perc{job="railbed"}) > 0.95
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: A replica's KV cache is full. Lower limits.running_requests, or add replicas.
