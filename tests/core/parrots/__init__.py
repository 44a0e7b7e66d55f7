"""A whole small test, to show that one folder and one registration are enough."""
