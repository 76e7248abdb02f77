"""What a replica's workers find out about an answer that is still being written."""
