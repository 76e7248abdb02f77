"""OpenAI's decisions: questions about one input, with a probability for each option."""
