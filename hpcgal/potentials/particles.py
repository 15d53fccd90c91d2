"""The smooth potential of a snapshot's particles."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hpcgal.errors import InputError
from hpcgal.potentials.base import Symmetry
from hpcgal.quantities import plain

if TYPE_CHECKING:
    from hpcgal.potentials.expansion import Expansion

MIN_PARTICLES = 200


def from_snapshot(
    particles: Any,
    masses: Any = None,
    *,
    symmetry: Symmetry | None = None,
    symmetrise: bool = False,
    types: Sequence[int] | None = None,
    cosmological: bool | None = None,
) -> Expansion:
    """The smooth potential of particles, in their own axes. They must be centred on the origin.

    Harmonics in azimuth are kept as far as they stand above the particles' noise, up to m = 16.

    Parameters
    ----------
    particles : path, table or array of shape (n, 3)
        A Gadget or Tipsy snapshot, a table with the columns `x y z mass`, or positions in kpc.
    masses : float or array, optional
        In M☉, one for all or one each. Positions need them; for the others they replace the particles' own.
    symmetry : {"axisymmetric", "triaxial", "bisymmetric", "none"}, optional
        By default, the highest that the particles have within their noise. One that they lack is refused.
    symmetrise : bool
        Impose `symmetry` even so, by dropping the terms that break it.
    types : list of int, optional
        The Gadget types to read from a snapshot. By default all, dark matter and gas included.
    cosmological : bool, optional
        Whether a Gadget file's values carry factors of h and the scale factor. By default its header decides, with a
        warning if it leaves a doubt.

    Returns
    -------
    Potential
        With the `pattern_speed` that hpcgal stored in the snapshot, if it did.

    Examples
    --------
    >>> x = np.random.default_rng(1).normal(size=(20_000, 3)) * [2, 1, 0.3]
    >>> bar = from_snapshot(x, 5e5)
    >>> print(bar.symmetry, f"{bar.mass:.2e}")
    triaxial 1.00e+10
    """
    from hpcgal.potentials.deposit import expand

    if symmetrise and symmetry is None:
        raise InputError("symmetrise: needs a symmetry to impose")
    x, masses, pattern_speed = _read(particles, masses, types, cosmological)
    if x.ndim != 2 or len(x) < MIN_PARTICLES:
        raise InputError(f"particles: a smooth potential needs at least {MIN_PARTICLES}, as rows of x, y and z")
    if masses.shape not in ((), (len(x),)):
        raise InputError(f"masses: must be one number, or one for each of the {len(x)} particles")
    masses = np.broadcast_to(masses, len(x))
    if (bad := ~(np.isfinite(x).all(axis=1) & np.isfinite(masses) & (masses >= 0))).any():
        raise InputError(f"particles: row {bad.argmax() + 1} has a missing or infinite value, or a negative mass")
    x, masses = x[masses > 0], masses[masses > 0]
    if len(x) < MIN_PARTICLES:
        raise InputError(f"masses: a smooth potential needs at least {MIN_PARTICLES} that are not zero")
    centre = np.median(x, axis=0)
    if np.linalg.norm(centre) >= np.quantile(np.linalg.norm(x - centre, axis=1), 0.2):
        raise InputError(
            f"particles: lie about ({', '.join(f'{c:.4g}' for c in centre)}) kpc; centre them on the origin"
        )
    return expand(x, masses, symmetry, symmetrise).changed(pattern_speed=pattern_speed or 0)


def _read(
    particles: Any, masses: Any, types: Sequence[int] | None, cosmological: bool | None
) -> tuple[np.ndarray, np.ndarray, float | None]:
    from hpcgal.io.snapshots import EVERY_TYPE, is_snapshot, read_snapshot
    from hpcgal.io.tables import Column, TableSource, is_table, read_table
    from hpcgal.observations.coordinates import positions

    given, is_path = None if masses is None else plain(masses, "Msun", "masses"), isinstance(particles, str | PathLike)
    if is_path and is_snapshot(Path(particles)):
        types = EVERY_TYPE if types is None else types
        snapshot = read_snapshot(TableSource.of(particles), types=types, cosmological=cosmological)
        if snapshot.doubt:
            warnings.warn(f"{particles}: {snapshot.doubt}; pass cosmological=True or False", stacklevel=3)
        return snapshot.xv[:, :3].astype(float), snapshot.mass if given is None else given, snapshot.pattern_speed
    if types is not None:
        raise InputError("types: applies only to a Gadget or Tipsy file")
    if cosmological:
        raise InputError("cosmological: applies only to a Gadget file")
    if is_path or is_table(particles):
        columns = dict.fromkeys("xyz", Column("kpc")) | ({"mass": Column("Msun")} if given is None else {})
        rows = read_table(TableSource.of(particles, "particles"), columns)
        return np.column_stack([rows[axis] for axis in "xyz"]), rows["mass"] if given is None else given, None
    if given is None:
        raise InputError("masses: are needed with bare positions")
    return positions(particles), given, None
