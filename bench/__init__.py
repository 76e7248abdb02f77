"""Benchmarks and conformance runners."""
