"""The built-in trial potentials' parameters. See docs/mixing.md for their formulae."""

from typing import NamedTuple

UNITS = {(0, 0): "", (1, 0): "kpc", (2, 0): "kpc2", (0, 1): "km/s", (0, 2): "km2/s2", (-1, 1): "km/s/kpc"}
LENGTH, AREA, SPEED, ENERGY, FREQUENCY = (1, 0), (2, 0), (0, 1), (0, 2), (-1, 1)


class BuiltInParameter(NamedTuple):
    """The default range, `low` to `high`, is in units of the stars' median radius and speed, raised to `powers`.

    So is `default` if it is `relative`; otherwise it is in kpc and km/s, as in Chu (2015).
    """

    default: float
    low: float
    high: float
    powers: tuple[int, int] = (0, 0)
    relative: bool = True
    lower_limit: float = 0  # values must lie above this
    upper_limit: float = float("inf")
    angular: bool = False
    degenerate_with: tuple[str, ...] = ()  # if these are unmeasured, the bootstrap understates this one's error

    @property
    def unit(self) -> str:
        return "deg" if self.angular else UNITS[self.powers]


UNLIMITED = -float("inf")
RATIO2, CORE2 = BuiltInParameter(1, 0.1, 10), BuiltInParameter(0.1, 1e-3, 100, AREA)
PIVOT = {"speed": BuiltInParameter(1, 0.1, 10, SPEED), "radius": BuiltInParameter(1, 1, 1, LENGTH)}
PATTERN = {"pattern_speed": BuiltInParameter(0, -2, 2, FREQUENCY, lower_limit=UNLIMITED)}
KINDS: dict[str, dict[str, BuiltInParameter]] = {
    "power_law": {
        "alpha": BuiltInParameter(2, 0.2, 5, upper_limit=8),
        "amplitude": BuiltInParameter(0.5, 1e-3, 1e3, ENERGY, relative=False),
    },
    "power_force": {"alpha": BuiltInParameter(1, -1, 2.9, lower_limit=-5, upper_limit=3)} | PIVOT,
    "logarithmic": {
        "q2": RATIO2,
        "qz2": RATIO2,
        "rc2": CORE2,
        "amplitude": BuiltInParameter(1, 0.02, 200, ENERGY, relative=False),
    },
    "halo": PIVOT
    | {
        "scale_radius": BuiltInParameter(
            2, 0.03, 100, LENGTH, degenerate_with=("inner_slope", "outer_slope", "sharpness")
        ),
        "inner_slope": BuiltInParameter(1, -1, 2.5, lower_limit=-5, upper_limit=3),
        "outer_slope": BuiltInParameter(3, 2.5, 6, upper_limit=20),
        "sharpness": BuiltInParameter(1, 0.9, 3, upper_limit=20),
        "q2": RATIO2,
        "qz2": RATIO2,
    },
    "bar": {
        "speed": BuiltInParameter(1, 0.1, 10, SPEED),
        "rc2": CORE2,
        "q2": BuiltInParameter(0.8, 0.1, 1),
        "qz2": RATIO2,
        "bar_angle": BuiltInParameter(0, -90, 90, lower_limit=UNLIMITED, angular=True),
    }
    | PATTERN,
    "galaxy": {},
    "function": PATTERN,
}
DEFAULT_FITTED = {
    "power_law": ["alpha"],
    "power_force": ["alpha", "speed"],
    "logarithmic": ["q2", "rc2"],
    "halo": ["speed", "inner_slope", "scale_radius", "outer_slope", "sharpness"],
    "bar": ["speed", "q2", "pattern_speed"],
}
MIN_DIMENSIONS = {"q2": 2, "qz2": 3, "pattern_speed": 2, "bar_angle": 2}
