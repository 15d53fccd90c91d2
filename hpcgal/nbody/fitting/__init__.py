"""The evolution of the disc. No data are fitted."""
