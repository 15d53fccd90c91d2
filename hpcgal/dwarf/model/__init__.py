"""The populations, their binary stars, and the likelihood that they give the spectra."""
