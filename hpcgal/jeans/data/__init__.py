"""From tables, or mocks, to the stars' counts and velocity moments in cells of height."""
