"""Guessing the next tokens from a matcher and the text so far. Nothing here imports vLLM."""
