"""How each family of models marks up its calls and its reasoning.

A row of `table.py` gives both the grammar and the reader, so the two cannot disagree.
"""
