"""Tables of stars to checked arrays on the ranks; their selection function; and mocks."""
