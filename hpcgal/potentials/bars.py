"""The Milky Way's bulge and long bar, in the forms that Sormani et al. (2022, MNRAS 514, L5) fitted."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hpcgal.errors import InputError
from hpcgal.potentials.base import Symmetry
from hpcgal.potentials.component import not_negative, positive
from hpcgal.potentials.solved import Solved


@dataclass(frozen=True)
class BoxyBulge(Solved):
    """ρ ∝ sech(a^m) (1 + α exp(−a₊^n) + α exp(−a₋^n)) exp(−r²/r_cut²): a boxy bar with the arms of an X.

    Here a^c∥ = (|x/x₀|^c⊥ + |y/y₀|^c⊥)^(c∥/c⊥) + |z/z₀|^c∥, and a±² = ((x ± cz)/x_c)² + (y/y_c)². The defaults are the
    fit of Sormani et al. (2022).

    Parameters
    ----------
    mass : float
        In M☉.
    scale_length, scale_width, scale_height : float
        x₀, y₀ and z₀, in kpc.
    boxiness, vertical_boxiness : float
        c⊥ and c∥. An ellipse has 2, and a box more.
    sharpness : float
        m.
    cutoff_radius : float
        r_cut, in kpc.
    arm_strength, arm_slope, arm_sharpness : float
        α, c and n of the X.
    arm_length, arm_width : float
        x_c and y_c, in kpc.

    Examples
    --------
    >>> print(BoxyBulge(1.28e10).circular_speed(1).round())
    154.0
    """

    mass: float = not_negative("Msun")
    scale_length: float = positive("kpc", 0.490209137)
    scale_width: float = positive("kpc", 0.392017253)
    scale_height: float = positive("kpc", 0.229482096)
    boxiness: float = positive("", 2.23179266)
    vertical_boxiness: float = positive("", 1.99110223)
    sharpness: float = positive("", 0.87322794)
    cutoff_radius: float = positive("kpc", 4.36983774)
    arm_strength: float = not_negative("", 0.625670015)
    arm_slope: float = not_negative("", 1.34152138)
    arm_sharpness: float = positive("", 1.94025114)
    arm_length: float = positive("kpc", 0.750504078)
    arm_width: float = positive("kpc", 0.468875471)

    @cached_property
    def symmetry(self) -> Symmetry:
        return "triaxial"

    def _profile(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        along, across, up = np.abs(x) / self.scale_length, np.abs(y) / self.scale_width, np.abs(z) / self.scale_height
        in_plane = (along**self.boxiness + across**self.boxiness) ** (self.vertical_boxiness / self.boxiness)
        size = (in_plane + up**self.vertical_boxiness) ** (self.sharpness / self.vertical_boxiness)
        arms = sum(
            np.exp(-((((x + lean * z) / self.arm_length) ** 2 + (y / self.arm_width) ** 2) ** (self.arm_sharpness / 2)))
            for lean in (self.arm_slope, -self.arm_slope)
        )
        return (1 + self.arm_strength * arms) * np.exp(-(x * x + y * y + z * z) / self.cutoff_radius**2) / np.cosh(size)


@dataclass(frozen=True)
class LongBar(Solved):
    """ρ ∝ exp(−a^c∥ − (R/R_cut)^n_cut − (R_hole/R)^n_hole − (R_edge/R)^n_edge) sech²(z/z₀): a flat bar.

    Here a^c⊥ = |x/x₀|^c⊥ + |y/y₀|^c⊥. Sormani et al. (2022) add two of these to a `BoxyBulge`.

    Parameters
    ----------
    mass : float
        In M☉.
    scale_length, scale_width, scale_height : float
        x₀, y₀ and z₀, in kpc.
    boxiness, sharpness : float
        c⊥ and c∥.
    cutoff_radius, cutoff_sharpness : float
        R_cut in kpc, and n_cut: where the bar ends.
    hole_radius, hole_sharpness : float
        R_hole in kpc, and n_hole: where it gives way to the bulge.
    inner_edge_radius, inner_edge_sharpness : float
        R_edge in kpc, and n_edge: a second such taper.

    Examples
    --------
    >>> bar = LongBar(5e9, 3, 0.7, 0.3, cutoff_radius=4.5)
    >>> bool(bar.potential([3, 0, 0]) < bar.potential([0, 3, 0]))
    True
    """

    mass: float = not_negative("Msun")
    scale_length: float = positive("kpc")
    scale_width: float = positive("kpc")
    scale_height: float = positive("kpc")
    boxiness: float = positive("", 2.0)
    sharpness: float = positive("", 1.0)
    cutoff_radius: float = positive("kpc", math.inf)
    cutoff_sharpness: float = positive("", 4.0)
    hole_radius: float = not_negative("kpc", 0.0)
    hole_sharpness: float = positive("", 2.0)
    inner_edge_radius: float = not_negative("kpc", 0.0)
    inner_edge_sharpness: float = positive("", 4.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_within(0.5, 100, "cutoff_sharpness", "hole_sharpness", "inner_edge_sharpness")
        for name in ("hole_radius", "inner_edge_radius"):
            if getattr(self, name) >= self.cutoff_radius:
                raise InputError(f"{name}: must be below cutoff_radius")

    @cached_property
    def symmetry(self) -> Symmetry:
        return "triaxial"

    @cached_property
    def _solution(self) -> Any:
        from hpcgal.potentials.sampling import RADIAL_STEP, solve

        # An edge of sharpness n is about 1/n wide in ln R.
        sharpest = max(self.cutoff_sharpness, self.hole_sharpness, self.inner_edge_sharpness)
        return solve(self._quiet_profile, self.symmetry, step=min(RADIAL_STEP, 0.9 / sharpest))

    def _profile(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        along, across, R = np.abs(x) / self.scale_length, np.abs(y) / self.scale_width, np.sqrt(x * x + y * y)
        exponent = (along**self.boxiness + across**self.boxiness) ** (self.sharpness / self.boxiness)
        if self.cutoff_radius < math.inf:
            exponent = exponent + (R / self.cutoff_radius) ** self.cutoff_sharpness
        for radius, power in (
            (self.hole_radius, self.hole_sharpness),
            (self.inner_edge_radius, self.inner_edge_sharpness),
        ):
            if radius:
                exponent = exponent + (radius / R) ** power
        return np.exp(-exponent) / np.cosh(z / self.scale_height) ** 2
