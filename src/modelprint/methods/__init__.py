"""One folder for each test. None imports another."""
