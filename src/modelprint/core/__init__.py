"""What every test shares: the protocols, the runner, records, results and the registry."""
