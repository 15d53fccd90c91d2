"""The search for the likelihood's peak, and the bootstrap about it."""
