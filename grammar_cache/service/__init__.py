"""The compiler, its three caches, and the client that replicas reach it through."""
