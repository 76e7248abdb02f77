"""The HTTP layer around vLLM's routes: guard, read constraints, check answers."""
