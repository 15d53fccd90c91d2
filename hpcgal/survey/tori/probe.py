"""The torus route's kernels on a tiny, fixed input, for `hpcgal info --check`."""

import numpy as np

from hpcgal.actions import build_tori
from hpcgal.potentials import MiyamotoNagai
from hpcgal.runtime.devices import Device
from hpcgal.runtime.random import uniform
from hpcgal.survey.catalogue import Catalogue
from hpcgal.survey.galaxy import survey_in
from hpcgal.survey.kernels import f32
from hpcgal.survey.settings import Settings
from hpcgal.survey.tori.integrals import Integrator
from hpcgal.survey.tori.panels import panels_of
from hpcgal.survey.tori.visibility import Rings, visibility

DISC = MiyamotoNagai(1e11, 3, 0.3)
ACTIONS = np.array([[90, 20, -1600], [120, 30, -1500], [60, 40, 0]])  # the last one fails


def probe(device: Device) -> dict[str, np.ndarray]:
    """The second star has no line-of-sight velocity."""
    values = np.array([[1.5, 1.2], [-4, 3], [-9, -6], [-20, np.nan]])
    errors = np.array([[0.05, 0.04], [5, 4], [5, 4], [30, np.nan]])
    sky = np.array([[40, 200], [50, 35], [13, 14]], float)
    stars = Catalogue(sky[0], sky[1], sky[2], values, errors, np.zeros((3, 2)), np.zeros((3, 2), int))
    tori, panels = build_tori(DISC, ACTIONS), panels_of(stars, survey_in(DISC, Settings()), DISC, 4.5, 0.1)
    # A smooth table, so that rounding into the next cell changes little.
    rings = Rings(
        (2 + np.sin(np.add.outer(np.arange(200), np.arange(100)) / 900)).astype(f32), f32(8), f32(0.5), f32(99)
    )
    return {
        "sightline_integrals": Integrator(panels, device)(tori)[0].toarray(),
        "mean_seen": visibility(tori, rings, 16, uniform(1, "probe", range(len(ACTIONS)), 4), device).T,
    }
