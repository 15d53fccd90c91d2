"""Trial potentials from `hpcgal.potentials`. Their symmetry, bar angle and pattern speed follow from the model."""

import inspect
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hpcgal.app.potential_settings import PotentialSection
from hpcgal.errors import InputError
from hpcgal.mixing.settings import TrialPotentialSection
from hpcgal.potentials.base import SYMMETRIES, TURNING, Potential, turned

MAX_FLATTENING = 1e-3  # of a "spherical" model: Φ's change from plane to pole, over that from r to 2r


class PlacedGalaxy(NamedTuple):
    """A model in the table's axes. The angle is in degrees and the speed in km/s/kpc, with the observers' signs."""

    model: Potential
    bar_angle: float
    pattern_speed: float

    def potential(self, x: np.ndarray) -> np.ndarray:
        return self.model.potential(turned(x, np.radians(self.bar_angle)))


class GalaxyFamily:
    """The models of `potential.galaxy`. `examples` are values of the parameters, spread over their ranges.

    A model may be round at its start and triaxial elsewhere, so the family has the least symmetry of any example.
    """

    def __init__(self, section: TrialPotentialSection, examples: Sequence[Mapping[str, float]]) -> None:
        self._section = section.galaxy or PotentialSection()
        own = inspect.signature(self._section.function).parameters if self._section.function else ()
        self._set_afterwards = set(TURNING) - set(own)
        self._first = self._last = self.shape_of(examples[0]), self._section.build(**self.shape_of(examples[0]))
        members = [self._placed(values) for values in examples]
        self._model_symmetry = max((member.model.symmetry for member in members), key=SYMMETRIES.index)
        self.is_axisymmetric = self._model_symmetry == "axisymmetric"
        self.turns = any(member.pattern_speed for member in members)
        if self.is_axisymmetric and (idle := [name for name in section.fitted if name in TURNING]):
            raise InputError(f"potential.fit: {idle[0]} has no effect, since this galaxy is axisymmetric")
        self.symmetry = self._symmetry(section.symmetry, members)

    def member(self, values: Mapping[str, float]) -> PlacedGalaxy:
        member = self._placed(values)
        less_symmetric = SYMMETRIES.index(member.model.symmetry) > SYMMETRIES.index(self._model_symmetry)
        if less_symmetric or (member.pattern_speed and not self.turns):
            raise InputError(
                f"potential.galaxy: with {dict(values)} it turns, or has less symmetry, though it did not elsewhere "
                "in the ranges. Start the fit from such a model, with potential.values"
            )
        return member

    def shape_of(self, values: Mapping[str, float]) -> dict[str, float]:
        """The values that build the model. The others only turn it."""
        return {name: value for name, value in values.items() if name not in self._set_afterwards}

    def _symmetry(self, declared: str | None, members: list[PlacedGalaxy]) -> str:
        """As `coordinates.SYSTEMS` names it. The user may declare a sphere, or less than the model has."""
        if self.is_axisymmetric:
            if declared == "spherical" and not all(_is_round(member.model) for member in members):
                raise InputError('potential.symmetry: is "spherical", but this galaxy is flattened; leave the key out')
            return declared or "axial"
        if declared in ("axial", "spherical") or (declared == "mirrored" and self._model_symmetry != "triaxial"):
            raise InputError(
                f'potential.symmetry: is "{declared}", but this galaxy\'s is "{self._model_symmetry}". Leave the key '
                "out or, for its mean over azimuth, set potential.galaxy.axisymmetrised = true"
            )
        if "none" in (declared, self._model_symmetry):
            return "unknown" if self.turns else "none"
        aligned = self._model_symmetry == "triaxial" and not any(member.bar_angle % 90 for member in members)
        return "mirrored" if aligned and not self.turns else "barred"

    def _placed(self, values: Mapping[str, float]) -> PlacedGalaxy:
        if (shape := self.shape_of(values)) != self._last[0]:
            self._last = shape, self._built(shape)
        if (model := self._last[1]).symmetry == "axisymmetric":
            return PlacedGalaxy(model, 0, 0)
        return PlacedGalaxy(
            model, values.get("bar_angle", model.bar_angle or 0), values.get("pattern_speed", model.pattern_speed)
        )

    def _built(self, shape: dict[str, float]) -> Potential:
        """Where it can be, as a change to the first model, so that the other parts are not solved again."""
        first_shape, first = self._first
        changes = {name: value for name, value in shape.items() if value != first_shape.get(name)}
        if self._section.function or self._section.axisymmetrised or not set(changes) <= set(first.parameters):
            return self._section.build(**shape)
        return first.changed(**changes)


def _is_round(model: Potential) -> bool:
    points = np.multiply.outer([[1, 0, 0], [0, 0, 1], [2, 0, 0]], np.geomspace(0.01, 100, 5)).swapaxes(1, 2)
    plane, pole, further = model.potential(points.reshape(-1, 3)).reshape(3, -1)
    return bool((abs(pole - plane) <= MAX_FLATTENING * abs(further - plane) + 1e-6 * abs(plane)).all())
