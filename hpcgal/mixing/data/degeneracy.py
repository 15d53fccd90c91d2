"""Whether a sample fills its space, as it must if a bandwidth is to be chosen from it."""

from collections.abc import Sequence

import numpy as np

MIN_EIGENVALUE = 1e-8  # of the correlation matrix: rounding in a table could explain a smaller one


def degeneracy(rows: np.ndarray, names: Sequence[str]) -> str:
    """Why the columns of `rows` lie on a point, a line or a plane; empty if they do not."""
    axes, count = rows.shape
    if count <= axes:
        return f"{axes} coordinates need at least {axes + 1} stars, and there {'is' if count == 1 else 'are'} {count}"
    for name, row in zip(names, rows, strict=True):
        if np.ptp(row) <= 1e-12 * abs(row[0]):
            return f"all stars have the same {name}"
    eigenvalues, directions = np.linalg.eigh(np.atleast_2d(np.corrcoef(rows)))
    if eigenvalues[0] < MIN_EIGENVALUE:
        tied = [name for name, part in zip(names, directions[:, 0], strict=True) if abs(part) > 1e-3]
        return f"all stars obey one linear relation between {' and '.join(tied)}"
    return ""
