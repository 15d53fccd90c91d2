"""From tables to arrays: the catalogue, the Sun and survey that observed it, and mocks."""
