"""One replica: a vLLM engine and the HTTP layer in front of it."""
