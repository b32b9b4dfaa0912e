"""Files to blocks to windows, and the store that holds them. It knows no PyTorch."""
