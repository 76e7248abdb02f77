"""The only code that imports vLLM's internals.

`core/` runs in vLLM's engine core process and `worker/` in its workers. The rest runs in the
replica.
"""
