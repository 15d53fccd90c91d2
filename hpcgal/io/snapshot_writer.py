"""Write particles as Gadget HDF5."""

from pathlib import Path
from typing import Any

import numpy as np

from hpcgal.io.parallel import Slices, write_hdf5
from hpcgal.io.snapshots import LENGTH, MASS, PATTERN_SPEED, VELOCITY
from hpcgal.runtime.ranks import Ranks

GROUP, IDS = "PartType2", "ParticleIDs"
DECIMALS = {LENGTH.dataset: 3, VELOCITY.dataset: 1}


def write_snapshot(
    file: Path,
    xv: np.ndarray,
    mass: np.ndarray | float,
    *,
    time: float,
    pattern_speed: float | None,
    compact: bool = False,
    ranks: Ranks | None = None,
) -> None:
    """Collective; each rank gives its own rows. `time` is in kpc/(km/s).

    `compact` rounds to 1 pc and 0.1 km/s and compresses, which the root has to do alone.
    """
    ranks, xv = ranks or Ranks(), np.asarray(xv, np.float64)
    masses = np.broadcast_to(np.asarray(mass, np.float64), len(xv)) / MASS.default
    heaviest = float(ranks.max(masses.max(initial=0)))
    equal = heaviest > 0 and not ranks.count(np.sum(masses != heaviest))
    count, first = ranks.count(len(xv)), ranks.count_before(len(xv)) + 1
    arrays = {LENGTH.dataset: xv[:, :3], VELOCITY.dataset: xv[:, 3:]} | ({} if equal else {MASS.dataset: masses})
    arrays[IDS] = np.arange(first, first + len(xv), dtype=np.uint32)
    gathered = {name: ranks.gather(values) for name, values in arrays.items() if compact and count}

    def describe(root: Any) -> None:
        disc = np.arange(6) == 2
        root.create_group("Header").attrs.update(
            NumPart_ThisFile=(disc * count).astype(np.uint32),
            NumPart_Total=(disc * count).astype(np.uint32),
            NumPart_Total_HighWord=np.zeros(6, np.uint32),
            MassTable=disc * (heaviest if equal else 0.0),
            NumFilesPerSnapshot=np.int32(1),
            Time=float(time),
            HubbleParam=1.0,
            **dict.fromkeys(("Redshift", "BoxSize", "Omega0", "OmegaLambda"), 0.0),
            **({} if pattern_speed is None else {PATTERN_SPEED: float(pattern_speed)}),
        )
        units = {quantity: quantity.cgs * quantity.default for quantity in (LENGTH, VELOCITY, MASS)}
        parameters = root.create_group("Parameters").attrs
        parameters.update({q.attributes[0]: cgs for q, cgs in units.items()}, ComovingIntegrationOn=np.int32(0))
        group = root.require_group(GROUP)
        for name, parts in gathered.items():
            _compress(group, name, np.concatenate(parts))
        for quantity, cgs in units.items():
            if quantity.dataset in group:
                group[quantity.dataset].attrs.update(to_cgs=cgs, a_scaling=0.0, h_scaling=0.0)

    sliced = {f"{GROUP}/{name}": Slices(values) for name, values in arrays.items() if name not in gathered}
    write_hdf5(ranks, file, sliced, describe)


def _compress(group: Any, name: str, values: np.ndarray) -> None:
    if name in DECIMALS:
        values = values.round(DECIMALS[name])
    # The scale-offset filter packs values as integers, so it would corrupt NaNs and huge values.
    packable = name in DECIMALS and np.all(np.abs(values) < 1e9)
    packing = {"scaleoffset": DECIMALS[name]} if packable else {"shuffle": True}
    # A chunk holds one component, as like values compress best, and is short, so that a slice reads fast.
    chunks = (min(len(values), 4096), 1)[: values.ndim]
    group.create_dataset(name, data=values, track_times=False, chunks=chunks, compression="gzip", **packing)
