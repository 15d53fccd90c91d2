"""What became of an orbit."""

from enum import IntEnum


class Status(IntEnum):
    """Unless it is OK, the star's `xv` is NaN from where it failed, and so are its extremes and frequencies."""

    OK = 0
    NOT_FINITE = 1  # its start, or the potential there
    INACCURATE = 2  # no steps, however short, held the tolerance
    TOO_MANY_STEPS = 3
    SINGULAR = 4  # it met a point where the force is infinite, or has no value
