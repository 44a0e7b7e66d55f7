"""Discrete and continuous optimisers."""
