# The CPU default: `make serve`, or `serve run config.yaml`. See docs/configuration.md.
http_options:
  host: 127.0.0.1
  port: 8000

applications:
  - name: railbed
    import_path: deploy.builder:build
    args:
      model: HuggingFaceTB/SmolLM2-135M-Instruct
      device: cpu
      engine:
        dtype: float32
        enforce_eager: true
        block_size: 32  # the prefix cache keeps whole blocks, and a CPU's default is 128
        chat_template: chatml_tools
        enable_auto_tool_choice: true
        tool_call_parser: hermes
