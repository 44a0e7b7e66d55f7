"""Read a model's tensors from its files, a few rows at a time, with no PyTorch."""
