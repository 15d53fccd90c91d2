"""What a model is fitted to: sums over its particles, and their χ² against the data."""
