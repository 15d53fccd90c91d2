"""The kernel density estimate of Chu (2015), "The likelihood function", as a library call."""

import math
from collections.abc import Mapping
from typing import Literal

import numpy as np

from hpcgal.errors import InputError
from hpcgal.io.tables import Column, TableSource, is_table, peek, read_table
from hpcgal.mixing.data.degeneracy import degeneracy
from hpcgal.quantities import plain
from hpcgal.runtime.devices import CPU, choose_device
from hpcgal.runtime.ranks import Ranks

MAX_AXES = 6
MIN_FAST_SUM = 0.01  # of one source's peak: below this the integers' rounding would show, so the exact sum is taken


def kernel_density(
    sources: object,
    points: object,
    bandwidth: object = None,
    kernel: Literal["gaussian", "epanechnikov"] = "gaussian",
    exact: bool = False,
    device: str = "cpu",
) -> np.ndarray:
    """A kernel density estimate in up to six dimensions: the sum on which the likelihood of Chu (2015) rests.

    Parameters
    ----------
    sources : array of shape (n, d), or table
        The sample. Each column of a Table, DataFrame or dictionary is an axis, so pass only those that you want.
    points : array of shape (m, d), or table
        Where the density is wanted: a table if `sources` is one. Its columns are then found by name, and converted
        to the units of the sources' columns; further ones are ignored.
    bandwidth : float, d floats or dict, optional
        A Gaussian's dispersion, or the radius of an Epanechnikov kernel, in the units of `sources`. For tables it
        may map each column's name to a number or a quantity. By default a Gaussian's is 0.5 n^(−1/(d+4)) of the
        sources' own dispersion along each axis, and the other kernel has the same variance.
    kernel : "gaussian" or "epanechnikov"
    exact : bool
        Sum over all pairs in float64. The default agrees with that to about 1e-3, and is far quicker.
    device : "cpu" or "gpu"

    Returns
    -------
    array of shape (m,)
        The probability density, per unit of each axis. It integrates to 1.

    Examples
    --------
    >>> print(hpcgal.mixing.kernel_density([[0.0]], [[0.0], [1.0]], bandwidth=1).round(3))
    [0.399 0.242]
    >>> stars = {"x": [0.0], "vx": [0.0]}
    >>> print(hpcgal.mixing.kernel_density(stars, {"vx": [10.0], "x": [0.0]}, {"x": 1, "vx": 10}).round(4))
    [0.0097]
    """
    if kernel not in ("gaussian", "epanechnikov"):
        raise InputError(f"kernel: must be 'gaussian' or 'epanechnikov', not {kernel!r}")
    if is_table(sources) != is_table(points):
        raise InputError("sources and points: must both be arrays, or both tables with named columns")
    names = None
    if is_table(sources):
        names, sources, points, bandwidth = _from_tables(sources, points, bandwidth)
    given, wanted, gaussian = _axes(sources, "sources"), _axes(points, "points"), kernel == "gaussian"
    axes, count = given.shape
    if len(wanted) != axes:
        raise InputError(f"points: must have {axes} columns, as sources has")
    widths, middle = _bandwidth(bandwidth, given, names, gaussian), given.mean(axis=1, keepdims=True)
    sums = _sums((given - middle) / widths, (wanted - middle) / widths, gaussian, exact, device)
    volume = math.pi ** (axes / 2) * (2 ** (axes / 2) if gaussian else 1 / math.gamma(axes / 2 + 2))
    return sums / (count * volume * widths.prod())


def _sums(sources: np.ndarray, points: np.ndarray, gaussian: bool, exact: bool, device_name: str) -> np.ndarray:
    """Of kernels with a bandwidth of 1 and a peak of 1."""
    from hpcgal.mixing.model.kernel_sums import PEAK, WEIGHT, Kernels, exact_sums, kernel_sums, new_sources

    axes, count = sources.shape
    weighted = np.zeros((WEIGHT + 1, count))
    weighted[:axes], weighted[WEIGHT] = sources, 1
    centres, sums = np.pad(points, [(0, WEIGHT - axes), (0, 0)]), np.zeros(points.shape[1])
    if not exact:
        device, tiles = choose_device(device_name, Ranks()), new_sources(CPU, count)
        tiles[:, :count] = weighted
        sums = kernel_sums(device, device.put(tiles), Kernels(centres, np.ones(len(sums)), axes, gaussian)) / PEAK
    faint = (sums < MIN_FAST_SUM) & (exact or gaussian or sums > 0)
    sums[faint] = exact_sums(weighted, Kernels(centres[:, faint], np.ones(faint.sum()), axes, gaussian))
    return sums


def _from_tables(
    sources: object, points: object, bandwidth: object
) -> tuple[list[str], np.ndarray, np.ndarray, object]:
    """The columns' names; both tables as arrays; and the bandwidth in the same order and units."""
    tables = TableSource.of(sources, "sources"), TableSource.of(points, "points")
    headings = peek(tables[0], ()).headings
    columns = {heading.bare: Column(heading.unit) for heading in headings}
    if not len(headings) == len(columns) <= MAX_AXES:
        raise InputError(
            f"sources: each column is an axis, so there may be at most {MAX_AXES}, with different names; choose from "
            + ", ".join(heading.name for heading in headings)
        )
    arrays = []
    for table in tables:
        try:
            rows = read_table(table, columns)
            for name in columns:
                rows.require(np.isfinite(rows[name]), name, "must be a finite number")
        except InputError as error:
            raise InputError(f"{table.section}: {error}") from None
        arrays.append(np.column_stack([rows[name] for name in columns]))
    if isinstance(bandwidth, Mapping):
        if set(bandwidth) != set(columns):
            raise InputError(f"bandwidth: must name just the columns of sources, {', '.join(columns)}")
        bandwidth = [plain(bandwidth[name], column.unit, f"bandwidth.{name}") for name, column in columns.items()]
    return list(columns), arrays[0], arrays[1], bandwidth


def _axes(values: object, name: str) -> np.ndarray:
    """A row for each axis."""
    rows = plain(values, "", name)
    if rows.ndim != 2 or not 1 <= rows.shape[1] <= MAX_AXES or not len(rows) or not np.isfinite(rows).all():
        raise InputError(f"{name}: must be finite numbers of shape (n, d), with d from 1 to {MAX_AXES}")
    return np.ascontiguousarray(rows.T)


def _bandwidth(bandwidth: object, sources: np.ndarray, names: list[str] | None, gaussian: bool) -> np.ndarray:
    axes, count = sources.shape
    if bandwidth is None:
        if cause := degeneracy(sources, names or [f"column {axis}" for axis in range(axes)]):
            raise InputError(f"sources: no bandwidth can be chosen, since {cause}; give one")
        dispersions = 0.5 * count ** (-1 / (axes + 4)) * sources.std(axis=1, keepdims=True)
        return dispersions * math.sqrt(1 if gaussian else axes + 4)
    widths = plain(bandwidth, "", "bandwidth")
    if widths.shape not in ((), (axes,)) or not (np.isfinite(widths) & (widths > 0)).all():
        raise InputError(f"bandwidth: must be one number above 0, or {axes} of them")
    return np.broadcast_to(widths, axes)[:, None]
