"""Estimates, intervals, diagnostics and figures."""
