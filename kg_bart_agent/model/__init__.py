"""PyTorch: BART, the selector, search and checkpoints. Knows no ParlAI message, SQL or HTTP."""
