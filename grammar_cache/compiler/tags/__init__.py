"""Structural tags: text with embedded formats, which is how vLLM constrains tool calls."""
