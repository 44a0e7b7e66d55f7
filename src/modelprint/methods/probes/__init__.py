"""Was this language model derived from mine?"""
