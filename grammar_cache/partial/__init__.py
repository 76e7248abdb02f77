"""Closing, repairing and respelling an unfinished answer, in a replica's check workers."""
