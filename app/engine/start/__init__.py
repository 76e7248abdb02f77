"""Configuring and starting vLLM, which a replica does once."""
