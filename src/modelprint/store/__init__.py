"""Fingerprint files and journals: schemas, versions and atomic writes."""
