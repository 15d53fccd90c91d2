"""Stars that are fitted one by one."""

from dataclasses import dataclass

import numpy as np

from hpcgal.m2m.data.distances import shares_in_shells, without_rare


@dataclass(frozen=True)
class StarCatalogue:
    """One row a star, but for `bounds`. Velocities are along the line of sight, galactocentric; then in l and b."""

    bounds: np.ndarray  # (boxes, 4): least and greatest l, then b, in degrees
    box: np.ndarray
    value: np.ndarray  # (n, 3), in km/s and mas/yr; NaN where missing
    error: np.ndarray
    correlation: np.ndarray  # of the errors of the two proper motions
    distance: np.ndarray  # (n, 2): with its error; NaN where missing
    selection: np.ndarray  # (SHELLS,): the chance that a star in each shell is in the catalogue
    weighted_by_light: bool  # whether a star's distance is yet to be weighted by the model's own density
    moving: bool  # whether its proper motions are seen from the moving Sun

    def shell_weights(self, chosen: np.ndarray) -> np.ndarray:
        shares = np.nan_to_num(shares_in_shells(*self.distance[chosen].T), nan=1.0)
        # Where the selection rules out a star's measured distance, the measurement wins.
        return without_rare(shares * np.maximum(self.selection, 1e-6 * self.selection.max()))
