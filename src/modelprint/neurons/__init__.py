"""Tell from their MLP neurons whether two sets of weights come from one training run, with no PyTorch."""
