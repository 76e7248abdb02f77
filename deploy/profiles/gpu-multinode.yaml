# One replica on two nodes of eight 80 GB GPUs, a pipeline stage on each. See docs/deployment.md.
http_options:
  host: 0.0.0.0
  port: 8000

applications:
  - name: railbed
    import_path: deploy.builder:build
    args:
      model: Qwen/Qwen3.5-397B-A17B
      device: gpu
      across_nodes: true
      replicas: 1
      surge_percent: 0  # a second replica would take 16 more GPUs
      start_attempts: 3
      num_cpus: 8
      engine:
        tensor_parallel_size: 8
        pipeline_parallel_size: 2
        # Each node downloads the weights, and the first to finish waits for the other. PyTorch's
        # defaults are 10 minutes for NCCL and 30 for Gloo.
        distributed_timeout_seconds: 3600
        cpu_distributed_timeout_seconds: 3600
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
