"""Trial potentials, orbits in them, and the likelihood that they keep the stars as they are."""
