"""The HTML report, from a record alone."""
