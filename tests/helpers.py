"""Closed forms and small set-ups that the physics tests share."""

from functools import cache

import numpy as np
from astropy.table import Table

from hpcgal.app.progress import Reporter
from hpcgal.m2m.data.fields import SHELLS, Fields
from hpcgal.nbody.model.gravity import Gravity
from hpcgal.nbody.model.starting import prepare
from hpcgal.nbody.settings import HaloSection, MeshSection, SnapshotSourceSection
from hpcgal.runtime.devices import CPU
from hpcgal.runtime.ranks import Ranks

G = 4.30091727e-6
MASS = 4.25e10
ALONE = Ranks()


def gravity(v_c=0.0, **mesh):
    return Gravity(CPU, ALONE, MeshSection(**mesh), HaloSection(v_c=v_c), MASS)


def prepared(**source):
    """The starting bar, and the warnings that it drew."""
    reporter = Reporter(speaks=False)
    return prepare(
        SnapshotSourceSection(**source), HaloSection(), MeshSection(), ALONE, CPU, reporter
    ), reporter.warnings


@cache
def shipped_bar():
    return prepared()[0]


def write_table(file, **columns):
    Table(columns).write(file, overwrite=True)
    return file


def relative_error(vectors, truth):
    return np.linalg.norm(vectors - truth, axis=0) / np.linalg.norm(truth, axis=0)


def make_fields(bounds, value=np.nan, error=1.0, selection=0.0, bins=np.nan, width=3, pm_noise=0.0):
    count = len(bounds)
    columns = (
        np.broadcast_to(part, (count, size)).astype(float)
        for part, size in ((value, width), (error, width), (selection, SHELLS), (bins, 2))
    )
    names, places = np.full(count, "data"), np.arange(count).astype(str)
    return Fields(names, places, np.array(bounds, float), *columns, np.ones(count, bool), np.full(count, pm_noise))


def seen_from_sun(xv, bar_angle, sun=8.5):
    """l, b, distance and velocity of the four images of a bar along x, each of shape (4, n)."""
    xv = np.asarray(xv, float)
    plane, height = np.array([[1, 1, -1, -1], [1, -1, 1, -1]])[:, :, None]
    turn = plane * np.exp(-1j * np.radians(bar_angle))
    place, velocity = turn * (xv[0] + 1j * xv[1]) + sun, turn * (xv[3] + 1j * xv[4])
    distance = np.hypot(abs(place), xv[2])
    v = ((place.conj() * velocity).real + xv[2] * xv[5]) / distance
    return np.angle(place, deg=True), np.degrees(np.arcsin(height * xv[2] / distance)), distance, v


def field_moments(xv, weights, bar_angle, fields):
    """Light, mean velocity and dispersion in each field, in plain NumPy."""
    l, b, distance, v = seen_from_sun(xv, bar_angle)
    weights, shell = np.broadcast_to(weights, l.shape), np.minimum(distance // 0.5, SHELLS - 1).astype(int)
    rows = []
    for (west, east, south, north), selection in zip(fields.bounds, fields.selection, strict=True):
        inside = ((l - west) % 360 < east - west) & (b >= south) & (b < north)
        seen = weights[inside]
        if selection.any():
            seen = seen * selection[shell[inside]] / np.bincount(shell[inside], seen)[shell[inside]]
        mean = np.average(v[inside], weights=seen)
        rows.append([weights[inside].sum() / 4, mean, np.sqrt(np.average((v[inside] - mean) ** 2, weights=seen))])
    return np.array(rows)
