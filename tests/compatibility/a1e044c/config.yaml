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
      drafts: true
      engine:
        dtype: float32
        enforce_eager: true
        chat_template: chatml_tools
        enable_auto_tool_choice: true
        tool_call_parser: hermes
