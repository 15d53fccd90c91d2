"""The likelihood, the fit of f in one potential, and the search among potentials."""
