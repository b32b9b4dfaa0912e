"""A chat has no teacher. ParlAI imports this module all the same."""
