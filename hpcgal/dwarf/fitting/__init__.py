"""The search for the galaxy, the priors, and nested sampling."""
