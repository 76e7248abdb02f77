"""The replica's side of the engine: generating, scoring and steering."""
