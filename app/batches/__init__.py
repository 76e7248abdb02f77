"""Running the batches of `/v1/batches`, inside the replicas."""
