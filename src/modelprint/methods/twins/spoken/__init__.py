"""The test of a speech encoder from transcripts, at the boundaries between two of them."""
