"""The torus route: a catalogue's likelihood from a library of orbits (sections 3.2 and 4). See docs/survey_tori.md."""
