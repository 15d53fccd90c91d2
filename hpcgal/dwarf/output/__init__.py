"""Estimates, diagnostics, figures and the table of stars."""
