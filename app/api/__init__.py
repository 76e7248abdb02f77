"""The HTTP layer. A request passes guard.py, and then generation.py or one of `routes/`."""
