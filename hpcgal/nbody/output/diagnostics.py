"""The keys of an N-body result's `diagnostics`."""

from hpcgal.results import Diagnostics


class NbodyDiagnostics(Diagnostics, total=False):
    """What `hpcgal.nbody` says of its run, besides the keys of `Diagnostics`.

    Attributes
    ----------
    energy_error : float
        The largest change in the total energy, over the first kinetic energy.
    angular_momentum_error : float
        The largest relative change in L_z.
    twist : float
        Degrees from the direction of the inner bar to that of the whole bar, at the end.
    """

    energy_error: float
    angular_momentum_error: float
    twist: float
