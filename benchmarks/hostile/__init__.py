"""Real models behind servers that misbehave. The product is used only through its public names."""
