"""The evaluation of Fingerprint Twins, and ours."""
