"""Tests and intervals, on NumPy and SciPy alone."""
