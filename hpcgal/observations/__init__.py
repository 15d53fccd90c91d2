"""How stars are observed: the Sun, sky frames, Gaia's columns, and selection and luminosity functions."""
