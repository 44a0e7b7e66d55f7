"""Lineage from weights."""
