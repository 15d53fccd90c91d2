"""What comes before sampling: the instruments' zero points, the binary terms, the search, and the priors."""

import json
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hpcgal.app.job import Job
from hpcgal.dwarf.data.stars import MultiEpochStars
from hpcgal.dwarf.fitting.priors import ModelChoice, choose_priors
from hpcgal.dwarf.fitting.search import Detection, find_galaxy, find_zero_points
from hpcgal.dwarf.model.binary_table import BinaryTabulator
from hpcgal.dwarf.model.membership import MembershipModel
from hpcgal.dwarf.settings import PriorSetting, Settings
from hpcgal.runtime.memory import require_memory

BYTES_PER_STAR = 40_000


class DwarfSetup(NamedTuple):
    """The likelihood and priors of one fit. The order of `priors` is that of the sampler's axes."""

    model: MembershipModel
    detection: Detection
    priors: dict[str, PriorSetting]


def require_room(job: Job, samples: Iterable[MultiEpochStars]) -> None:
    """Collective."""
    require_memory(job.ranks, BYTES_PER_STAR * sum(map(len, samples)), "data")


def set_up(
    name: str, settings: Settings, stars: MultiEpochStars, components: int | None, tabulator: BinaryTabulator, job: Job
) -> DwarfSetup:
    """Collective. `components` is the number of the foreground's Gaussians, or None to let the data choose."""
    job.reporter.say(f"{name}: {stars.described()}")
    zero_points = find_zero_points(stars, settings)
    stars = replace(stars, velocities=stars.velocities - zero_points @ stars.instrument_flags)
    with job.timed("binaries"):
        table = tabulator.table(name, stars, settings) if settings.binaries.enabled else None
    model = MembershipModel(stars, table, settings, zero_points)
    with job.timed("search"):
        detection = _search(name, model, settings, components, job)
    return DwarfSetup(model, detection, choose_priors(settings, stars, detection.choice))


def _search(name: str, model: MembershipModel, settings: Settings, components: int | None, job: Job) -> Detection:
    """It is stored, since another kind of CPU might settle on other priors than the stored sampler's."""

    def search() -> dict[str, np.ndarray]:
        text = job.ranks.on_root(lambda: json.dumps(find_galaxy(model, settings, components)))
        return {"json": np.frombuffer(text.encode(), np.uint8)}

    choice, *rest = json.loads(job.checkpoints.once(f"{name}_search", job.ranks, search)["json"].tobytes())
    return Detection(ModelChoice(*choice), *rest)
