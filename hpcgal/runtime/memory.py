"""Refuse at once a run that cannot fit."""

import os

from hpcgal.errors import InputError
from hpcgal.runtime.ranks import Ranks

BYTES_PER_RANK = 100_000_000  # Python and its libraries, less what the ranks of a node share


def require_memory(ranks: Ranks, own_bytes: int, key: str) -> None:
    """Collective. `key` names the setting that the need grows with."""
    node = ranks.on_node()
    needed = node.count(own_bytes + BYTES_PER_RANK)
    node.free()
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if ranks.count(needed > installed):
        raise InputError(
            f"{key}: the run needs about {needed / 1e9:,.0f} GB on a node that has {installed / 1e9:,.0f} GB; "
            "lower it, or use more nodes"
        )
