"""Each kind of table, turned into stars and the volume from which they come."""
