"""Pins of language and embedding models."""
