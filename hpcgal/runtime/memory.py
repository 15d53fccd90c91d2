"""Refuse at once a run that cannot fit."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from hpcgal.errors import InputError
from hpcgal.runtime.ranks import Ranks

if TYPE_CHECKING:
    from hpcgal.runtime.devices import Device

BYTES_PER_RANK = 100_000_000  # Python and its libraries, less what the ranks of a node share
CARD_BYTES_PER_RANK = 300_000_000  # kernels, the workspace of cuBLAS, and the tables of potentials
OWN_GROUPS, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}  # in versions 2 and 1 of control groups


def require_memory(ranks: Ranks, own_bytes: int, key: str, advice: str = "lower it, or use more nodes") -> None:
    """Collective. `key` names the setting that the need grows with."""
    node = ranks.on_node()
    needed, allowed = node.count(int(own_bytes) + BYTES_PER_RANK), allowed_bytes()
    node.free()
    with ranks.agreeing() as attempt:
        attempt(_require, needed, allowed, "node", key, advice)


def require_card_memory(
    ranks: Ranks, device: "Device", own_bytes: int, key: str, advice: str = "lower it, or use more GPUs"
) -> None:
    """Collective. The same for a GPU's own memory, which all the ranks that use that card share."""
    if not device.is_card:
        return
    card, free = device.card()
    node = ranks.on_node()
    reports = node.allgather((card, int(own_bytes) + CARD_BYTES_PER_RANK, free))
    node.free()
    _, needs, frees = zip(*(report for report in reports if report[0] == card), strict=True)
    with ranks.agreeing() as attempt:
        # The last rank to look saw what all of the others had released.
        attempt(_require, sum(needs), max(frees), "GPU", key, advice)


def allowed_bytes() -> int:
    """The node's memory, or the less that a batch system or a container grants this job."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for line in OWN_GROUPS.read_text().splitlines() if OWN_GROUPS.exists() else ():
        _, controller, group = line.split(":", 2)
        # Slurm sets its limit on the job, some levels above the task.
        for level in (Path(group), *Path(group).parents) if controller in LIMIT_FILES else ():
            with suppress(OSError, ValueError):  # no such file, or "max"
                limits.append(int((GROUPS / controller / level.relative_to("/") / LIMIT_FILES[controller]).read_text()))
    return min(limits)


def _require(needed: int, allowed: int, place: str, key: str, advice: str) -> None:
    if needed > allowed:
        raise InputError(
            f"{key}: the run needs about {needed / 1e9:,.1f} GB on a {place} where it may use {allowed / 1e9:,.1f} GB; "
            + advice
        )
