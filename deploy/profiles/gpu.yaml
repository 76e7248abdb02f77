# Each replica on one GPU of 48 GB or more. See docs/deployment.md.
http_options:
  host: 0.0.0.0
  port: 8000

applications:
  - name: railbed
    import_path: deploy.builder:build
    args:
      model: Qwen/Qwen3.8-27B-FP8
      device: gpu
      replicas: {min: 1, max: 4}
      start_attempts: 3
      num_cpus: 6
      engine:
        max_model_len: 32768
        limit_mm_per_prompt: {video: 0}
        # A block of this model's cache is longer than most schemas, so hits must be finer.
        prefix_match_unit: 16
        enable_mamba_shared_prefix_checkpoint: true
        enable_auto_tool_choice: true
        tool_call_parser: qwen3_coder
        reasoning_parser: qwen3
        # Thinking counts against max_tokens, so it is left for a request to ask for.
        default_chat_template_kwargs: {enable_thinking: false}
      compiler:
        num_cpus: 4
        resources: {compiler: 1}
