"""Turning a constraint into a grammar for an engine, in the compiler's workers."""
