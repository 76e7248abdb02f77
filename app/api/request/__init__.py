"""Reading a body as `Demands` (reading.py), and restating it for vLLM (restating.py)."""
