"""What Railbed needs of vLLM's internals, and how its supported releases differ."""
