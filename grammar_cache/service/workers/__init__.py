"""Killable processes for work whose cost a client controls: compiling, sampling and checking."""
