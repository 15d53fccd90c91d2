"""Estimates, diagnostics, figures and the exported snapshot."""
