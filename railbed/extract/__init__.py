"""`railbed extract`: turn documents into a table.

documents ─split─▶ pieces ─ask─▶ answers ─merge─▶ rows ─write─▶ a table
"""
