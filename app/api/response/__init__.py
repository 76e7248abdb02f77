"""Checking vLLM's response, and carrying it to the client."""
