"""The `railbed` command."""
