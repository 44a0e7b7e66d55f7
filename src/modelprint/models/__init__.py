"""Local PyTorch models. The only package that imports transformers."""
