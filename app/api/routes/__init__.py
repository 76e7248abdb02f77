"""The routes that Railbed adds to those of vLLM."""
