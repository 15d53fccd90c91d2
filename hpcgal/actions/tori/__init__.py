"""Orbital tori: maps from angles to positions and velocities, for given actions."""

from hpcgal.actions.tori.library import Tori, TorusStatus, build_tori
from hpcgal.actions.tori.refined import RefinedActions
from hpcgal.actions.tori.torus import Torus

__all__ = ["RefinedActions", "Tori", "Torus", "TorusStatus", "build_tori"]
