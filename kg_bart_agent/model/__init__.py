"""The paper: the network, its selector, its losses and its checkpoints. Knows no ParlAI message, SQL or HTTP."""
