"""LLMPrint's evaluation, and ours."""
