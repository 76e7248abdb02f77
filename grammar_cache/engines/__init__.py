"""xgrammar and llguidance, behind one kind of matcher."""
