"""Chat over a knowledge base: retrieve, rank, decide, quote and verify."""
