"""Sameness of an embedding model: pins of its vectors."""
