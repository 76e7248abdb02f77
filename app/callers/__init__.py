"""Who sends a request, and each sender's share of a replica."""
