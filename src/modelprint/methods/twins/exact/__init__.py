"""Twins that meet almost exactly, so that any change of the weights opens them."""
