"""Actions, angles and frequencies in axisymmetric potentials."""

from hpcgal.actions.staeckel import ActionAngles, StaeckelActions, Status
from hpcgal.actions.tori import RefinedActions, Torus, TorusStatus, build_tori

__all__ = ["ActionAngles", "RefinedActions", "StaeckelActions", "Status", "Torus", "TorusStatus", "build_tori"]
