"""The library's verbs. Each imports what it needs, so that PyTorch loads only for local models."""
