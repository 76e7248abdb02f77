"""`railbed batch`: answering a file of requests, in runs that may be killed at any moment."""
