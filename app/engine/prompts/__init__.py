"""Rendering and tokenizing prompts, in the replica."""
