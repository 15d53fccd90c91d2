"""What made the catalogue: the Sun, the stars' luminosity function and the survey's selection function."""

from dataclasses import dataclass

from hpcgal.errors import InputError
from hpcgal.observations import Sun
from hpcgal.observations.luminosity import LuminosityFunction
from hpcgal.observations.selection import Selection
from hpcgal.potentials import Potential
from hpcgal.survey.settings import Settings

MAX_DISTANCE = 300.0  # kpc


@dataclass(frozen=True, kw_only=True)
class SunInPotential(Sun):
    """The Sun, with the circular speed at its radius in the potential for which the sample points are drawn."""

    circular_speed: float
    follows_potential: bool  # whether its peculiar velocity is held, as in McMillan & Binney (2013), or its total

    def boost(self, circular_speed: float) -> float:
        """How much faster the Sun moves in a potential of this circular speed, in km/s."""
        return circular_speed - self.circular_speed if self.follows_potential else 0.0


@dataclass(frozen=True)
class Survey:
    """The Sun; and F(M) and S of McMillan & Binney (2013), eq. 19."""

    sun: SunInPotential
    luminosity: LuminosityFunction
    selection: Selection


def circular_speed_at(potential: Potential, radius: float) -> float:
    potential.require_axisymmetry("potential: survey")
    speed = float(potential.circular_speed(radius))
    if not 50 < speed < 1000:
        raise InputError(f"potential: its circular speed at the Sun is {speed:.4g} km/s; check its masses and units")
    return speed


def survey_in(potential: Potential, settings: Settings) -> Survey:
    """The survey that the settings describe, in a Galaxy with this potential."""
    section = settings.sun
    speed = circular_speed_at(potential, section.build().radius)
    sun = SunInPotential(**vars(section.build(speed)), circular_speed=speed, follows_potential=section.velocity is None)
    return Survey(sun, settings.luminosity.build(), settings.selection.build())
