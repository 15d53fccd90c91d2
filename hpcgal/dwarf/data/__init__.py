"""Tables of spectra to arrays of stars, and mock tables."""
