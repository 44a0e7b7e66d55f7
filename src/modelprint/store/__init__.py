"""Schemas, archives, digests, journals and the ledger."""
