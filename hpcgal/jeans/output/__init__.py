"""Estimates, checks, arrays and figures."""
