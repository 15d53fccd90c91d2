"""Potentials to and from AGAMA, galpy and gala. Each library is imported only when its adapter is called."""
