"""The ways in which a run ends early that users are meant to read."""


class InputError(ValueError):
    """Something that the user can put right. The message names the file, row or key, and the cause."""


class StorageError(InputError):
    """The output folder cannot be used, through no fault of the model that was being fitted."""


class Stopped(SystemExit):
    """The run was asked to stop, and can be resumed. Left uncaught, it ends a script with status 75."""

    STATUS = 75  # EX_TEMPFAIL: try again later

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.cause, self.code = cause, self.STATUS
