"""The force laws, the models of the tracers, and the fit of the two together."""
