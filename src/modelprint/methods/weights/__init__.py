"""Lineage from two sets of weights: `compare` and `identify`."""
