"""The selection function S: limits on the sky, in magnitude and in distance, times the user's completeness."""

import numpy as np

from hpcgal.survey.settings import SelectionSection
from hpcgal.survey.user_code import checked


class Selection:
    def __init__(self, section: SelectionSection) -> None:
        self.limits = section
        self.completeness = checked(section.function, "selection.function") if section.function else None
        self._longitudes = np.array([(west, west + ((east - west) % 360 or 360)) for west, east in section.l])
        self._sines = np.sin(np.radians(section.b))
        self.solid_angle = float(np.radians(np.diff(self._longitudes).sum()) * np.diff(self._sines).sum())

    def longitude(self, share: np.ndarray) -> np.ndarray:
        """Degrees, at a share of the way through the survey's longitudes."""
        return _along(self._longitudes, share) % 360

    def latitude(self, share: np.ndarray) -> np.ndarray:
        """Degrees, with this share of the survey's area to the south."""
        return np.degrees(np.arcsin(np.clip(_along(self._sines, share), -1, 1)))

    def failures(self, l: np.ndarray, b: np.ndarray, mag: np.ndarray, parallax: np.ndarray) -> dict[str, np.ndarray]:
        """For each key of the selection, the stars that it rejects."""
        limits = self.limits
        failed = {
            "b": ~np.any([(south <= b) & (b <= north) for south, north in limits.b], axis=0),
            "l": ~np.any([(l - west) % 360 <= east - west for west, east in self._longitudes], axis=0),
            "mag_min": mag < limits.mag_min,
            "mag_max": mag > limits.mag_max,
        }
        if limits.distance_max:
            failed["distance_max"] = ~(parallax >= 1 / limits.distance_max)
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
