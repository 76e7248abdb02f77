# A small model on CPU nodes, to try a cluster out. See docs/deployment.md.
http_options:
  host: 0.0.0.0
  port: 8000

applications:
  - name: railbed
    import_path: deploy.builder:build
    args:
      model: HuggingFaceTB/SmolLM2-135M-Instruct
      device: cpu
      replicas: {min: 1, max: 2}
      start_attempts: 3
      num_cpus: 2
      resources: {replica: 1}
      engine:
        dtype: float32
        enforce_eager: true
        chat_template: chatml_tools
        enable_auto_tool_choice: true
        tool_call_parser: hermes
      compiler:
        num_cpus: 1
        resources: {compiler: 1}
