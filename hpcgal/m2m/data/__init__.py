"""Tables of fields, stars and densities, as validated arrays; and mocks."""
