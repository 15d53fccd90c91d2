"""The disc, its gravity and its bar."""
