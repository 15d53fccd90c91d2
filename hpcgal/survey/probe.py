"""The kernels of both routes on a tiny, fixed input, for `hpcgal info --check`."""

import numpy as np

from hpcgal.actions import build_tori
from hpcgal.potentials import MiyamotoNagai
from hpcgal.runtime.devices import Device
from hpcgal.runtime.random import uniform
from hpcgal.runtime.single import f32
from hpcgal.survey.data.catalogue import StarCatalogue
from hpcgal.survey.data.observer import survey_in
from hpcgal.survey.model.distribution import CircularOrbits, QuasiIsothermal
from hpcgal.survey.model.tori.integrals import SightlineIntegrator
from hpcgal.survey.model.tori.panels import panels_of
from hpcgal.survey.model.tori.visibility import RingSelection, visibility
from hpcgal.survey.settings import PAPER_DISCS, Settings

COUNT = 24
DISC = MiyamotoNagai(1e11, 3, 0.3)
SUN = {"sun": {"distance": 8.5, "height": 0, "peculiar_velocity": [11.1, 12.24, 7.25]}}
ACTIONS = np.array([[90, 20, -1600], [120, 30, -1500], [60, 40, 0]])  # the last one fails


def probe(device: Device) -> dict[str, np.ndarray]:
    return _probe_discs(device) | _probe_tori(device)


def _probe_discs(device: Device) -> dict[str, np.ndarray]:
    """The last point is unbound, and the one before it goes against the disc."""
    turns = np.arange(COUNT)
    actions = np.array([40 + 35 * np.sin(turns), 6 + 5 * np.cos(2 * turns), np.linspace(-2600, 5, COUNT).clip(-2000)])
    actions[2, -2], actions[:, -1] = 5, np.nan
    df, circular = QuasiIsothermal(PAPER_DISCS, 8.5), CircularOrbits(DISC, device)
    orbits = df.prepare(circular, device.put(actions, f32), device.put(20 + np.sin(3 * turns), f32))
    sums = df.sums(device, orbits, np.array([parameter.start for parameter in df.parameters]), 2)
    return {"describe_orbits": device.get(orbits)[:, :-1], "disc_terms": sums}


def _probe_tori(device: Device) -> dict[str, np.ndarray]:
    """The second star has no line-of-sight velocity."""
    values = np.array([[1.5, 1.2], [-4, 3], [-9, -6], [-20, np.nan]])
    errors = np.array([[0.05, 0.04], [5, 4], [5, 4], [30, np.nan]])
    sky = np.array([[40, 200], [50, 35], [13, 14]], float)
    stars = StarCatalogue(sky[0], sky[1], sky[2], values, errors, np.zeros((3, 2)), np.zeros((3, 2), int))
    tori, panels = build_tori(DISC, ACTIONS), panels_of(stars, survey_in(DISC, Settings.of(SUN)), DISC, 4.5, 0.1)
    # A smooth table, so that rounding into the next cell changes little.
    rings = RingSelection(
        (2 + np.sin(np.add.outer(np.arange(200), np.arange(100)) / 900)).astype(f32), f32(8), f32(0.5), f32(99)
    )
    return {
        "sightline_integrals": SightlineIntegrator(panels, device)(tori)[0].toarray(),
        "mean_seen": visibility(tori, rings, 16, uniform(1, "probe", range(len(ACTIONS)), 4), device).T,
    }
