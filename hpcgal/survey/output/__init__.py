"""Estimates, diagnostics and figures."""
