"""Regular languages over Unicode, closed under intersection and complement."""
