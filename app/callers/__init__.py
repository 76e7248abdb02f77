"""Callers: their API keys, and each one's share of a replica."""
