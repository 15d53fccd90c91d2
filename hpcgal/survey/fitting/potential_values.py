"""The values that the settings give to the potential's parameters."""

import inspect

from hpcgal.app.potential_settings import unit_of
from hpcgal.potentials import Potential, mcmillan2011
from hpcgal.quantities import plain
from hpcgal.survey.settings import Settings


def disc_scales(settings: Settings) -> dict[str, float]:
    """z_d and R_d as [potential] gives them, if it is the Galaxy of McMillan & Binney (2013), Table 1."""
    section, defaults = settings.potential, inspect.signature(mcmillan2011).parameters
    if section.parts or section.function or section.model != "mcmillan2011":
        return {}
    return {name: _number(section.parameters.get(name, defaults[name].default), name) for name in ("z_d", "R_d")}


def stated_values(settings: Settings, potential: Potential) -> dict[str, float]:
    """`disc_scales`, and the parameters in [scan] as [potential], or else `potential`, has them."""
    given = potential.parameters | settings.potential.parameters
    return {name: _number(given[name], name) for name in settings.scan if given.get(name) is not None} | disc_scales(
        settings
    )


def _number(value: object, name: str) -> float:
    return float(plain(value, unit_of(name), name))
