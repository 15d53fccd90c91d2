"""The model: distribution functions f(J), and the sample points at which their integrals are taken."""
