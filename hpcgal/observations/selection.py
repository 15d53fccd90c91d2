"""The selection function S: limits on the sky, in magnitude and in distance, times the user's completeness."""

from collections.abc import Callable, Sequence

import numpy as np

from hpcgal.observations.user_code import checked


class Selection:
    """The arguments are the keys of [selection]: ranges of l and b in degrees, magnitudes, and a distance in kpc."""

    def __init__(
        self,
        l: Sequence[tuple[float, float]],
        b: Sequence[tuple[float, float]],
        mag_min: float,
        mag_max: float,
        distance_max: float | None = None,
        function: Callable[..., np.ndarray] | None = None,
    ) -> None:
        self.l, self.b, self.mag_min, self.mag_max, self.distance_max = l, b, mag_min, mag_max, distance_max
        self.completeness = checked(function, "selection.function") if function else None
        self._longitudes = np.array([(west, west + ((east - west) % 360 or 360)) for west, east in l])
        self._sines = np.sin(np.radians(b))
        self.solid_angle = float(np.radians(np.diff(self._longitudes).sum()) * np.diff(self._sines).sum())

    def longitude(self, share: np.ndarray) -> np.ndarray:
        """Degrees, at a share of the way through the survey's longitudes."""
        return _along(self._longitudes, share) % 360

    def latitude(self, share: np.ndarray) -> np.ndarray:
        """Degrees, with this share of the survey's area to the south."""
        return np.degrees(np.arcsin(np.clip(_along(self._sines, share), -1, 1)))

    def failures(self, l: np.ndarray, b: np.ndarray, mag: np.ndarray, parallax: np.ndarray) -> dict[str, np.ndarray]:
        """For each key of the selection, the stars that it rejects."""
        failed = {
            "b": ~np.any([(south <= b) & (b <= north) for south, north in self.b], axis=0),
            "l": ~np.any([(l - west) % 360 <= east - west for west, east in self._longitudes], axis=0),
            "mag_min": mag < self.mag_min,
            "mag_max": mag > self.mag_max,
        }
        if self.distance_max:
            failed["distance_max"] = ~(parallax >= 1 / self.distance_max)
        if self.completeness:
            inside = ~np.any(list(failed.values()), axis=0) & np.isfinite(l + b + mag)
            failed["function"] = inside.copy()
            failed["function"][inside] = self.completeness(l[inside], b[inside], mag[inside]) == 0
        return failed


def _along(ranges: np.ndarray, share: np.ndarray) -> np.ndarray:
    """The place at a share of the way through ranges that are laid end to end."""
    ends = np.cumsum(np.diff(ranges))
    index = np.searchsorted(ends[:-1], share * ends[-1])
    return ranges[index, 1] - (ends[index] - share * ends[-1])
