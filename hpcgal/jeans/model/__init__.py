"""The laws for the vertical force, the tilt term, and the models of the tracers."""
