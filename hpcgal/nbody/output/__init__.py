"""Diagnostics, maps, figures and snapshots."""
