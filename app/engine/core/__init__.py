"""The code that runs in vLLM's engine core process, in and beside its step loop."""
