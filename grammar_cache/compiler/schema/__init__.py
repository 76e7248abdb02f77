"""Rewriting a JSON Schema into a normal form that a grammar can enforce."""
