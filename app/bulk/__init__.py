"""The runner of `railbed batch`, `railbed extract` and `/v1/batches`. It needs no vLLM or Ray."""
