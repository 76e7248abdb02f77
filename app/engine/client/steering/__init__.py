"""Mending, repairing, closing and scoring an answer on its way from the engine, on any runner."""
