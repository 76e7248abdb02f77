"""Stored and background responses. vLLM keeps none: it gets each conversation whole."""
