"""From a constraint to a cached, vetted artifact. Nothing here imports vLLM."""
