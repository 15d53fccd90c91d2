"""Optimisers and intervals, which know nothing of stars."""
