"""The one error that users are meant to read."""


class InputError(ValueError):
    """Something that the user can put right. The message names the file, row or key, and the cause."""
