"""Actions, angles and frequencies in axisymmetric potentials."""

from hpcgal.actions.staeckel import ActionAngles, StaeckelActions, Status

__all__ = ["ActionAngles", "StaeckelActions", "Status"]
