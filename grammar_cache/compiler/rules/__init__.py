"""Context-free rules that belong to neither engine, and their spelling for each."""
