"""Benchmarks and conformance runners. They run from the checkout and are not in the wheel."""
