"""A user's snapshot, checked and centred; the shipped bar; and the starting disc as a table."""
