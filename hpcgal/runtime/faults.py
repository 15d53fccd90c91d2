"""A failure on one rank must not leave the others waiting for it."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from hpcgal.errors import InputError
from hpcgal.runtime.ranks import Ranks

GRACE_SECONDS = 1.5


def describe(error: BaseException) -> str:
    if isinstance(error, InputError):
        return f"error: {error}"
    return "".join(traceback.format_exception(error)).rstrip()


@contextmanager
def failing_together(ranks: Ranks) -> Iterator[None]:
    """If every rank fails, each raises as usual. If only some do, the first reports and ends the whole job."""
    roll_call = ranks.duplicate()
    try:
        yield
    except BaseException as error:
        # Higher ranks wait longer, so that one message is printed, not one for each rank.
        if not roll_call.meet(timeout=GRACE_SECONDS * (1 + 2 * ranks.rank / ranks.size)):
            print(f"rank {ranks.rank} of {ranks.size}: {describe(error)}", file=sys.stderr)
            ranks.abort(2 if isinstance(error, InputError) else 1)
        raise
    finally:
        roll_call.free()
