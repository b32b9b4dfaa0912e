"""What makes the model quick: packing, kernels, caches, search, speculative decoding and CUDA graphs."""
