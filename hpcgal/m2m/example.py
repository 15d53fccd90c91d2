"""An observable of one's own, as inputs/bar_own.toml uses it. Copy this file to start another."""

import numpy as np

from hpcgal.m2m import Binned, Stars, mock_table
from hpcgal.observations.frames import solar_reflex
from hpcgal.runtime.devices import Array


class FastStars(Binned):
    """The share of stars faster than 200 km/s along the line of sight, in twelve mock fields at b = −3°."""

    def __init__(self) -> None:
        table = mock_table({"data": {"mock": "stars"}})
        l, b, v = (np.array(table[name]) for name in ("l", "b", "v"))
        fast = abs(v + solar_reflex(l, b, table.meta["settings"]["sun"]["velocity"])) > 200
        edges = np.arange(-12, 13, 2)
        stars, found = (np.histogram(l[chosen & (abs(b + 3) < 1)], edges)[0] for chosen in (True, fast))
        super().__init__("fast_stars", "mean", value=found / stars, error=np.sqrt(found + 1) / stars)

    def locate(self, stars: Stars) -> Array:
        return stars.xp.where(abs(stars.b + 3) < 1, (stars.l + 12) // 2, -1)

    def quantity(self, stars: Stars) -> Array:
        return abs(stars.v_los) > 200
