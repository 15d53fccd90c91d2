"""The evolution of the weights, and the search over bar angles and pattern speeds."""
