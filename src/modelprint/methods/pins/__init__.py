"""Sameness of a language model: pins."""
