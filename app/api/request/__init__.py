"""From a body to its `Demands` (reading.py), and to the body that vLLM gets (restating.py)."""
