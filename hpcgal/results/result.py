"""The result of any method."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from hpcgal.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type Drawings = Mapping[str, Callable[[], Figure]]  # by the figures' names; each draws from the result alone


@dataclass(frozen=True)
class Estimate:
    """One measured quantity.

    Attributes
    ----------
    value : float or None
        None if the data do not measure it.
    low, high : float or None
        The ends of the 68% interval. None if the value was held fixed, if the method gives no interval for it, or
        if the model fits the data poorly. `diagnostics["notes"]` then says why.
    unit : str
        As astropy spells it.
    """

    value: float | None
    low: float | None = None
    high: float | None = None
    unit: str = ""


class Diagnostics(TypedDict, total=False):
    """What every method says of its fit. Each adds keys of its own, which its page lists.

    Attributes
    ----------
    converged : bool
        Whether every search and sampler finished.
    poor_fit : bool
        Whether the model failed the method's test of goodness. No estimate then has an interval.
    on_edge : list of str
        The estimates that lie at an end of their allowed range, and so are only limits.
    notes : dict of str
        A remark on an estimate, by its name.
    warnings : list of str
        Every warning of the fit.
    mock : bool
        Whether the data were the method's own mock.
    truth : dict of float
        The mock's true values, by the estimates' names.
    """

    converged: bool
    poor_fit: bool
    on_edge: list[str]
    notes: dict[str, str]
    warnings: list[str]
    mock: bool
    truth: dict[str, float]


@dataclass(frozen=True, repr=False)
class Result[D: Diagnostics]:
    """What `fit`, `run` and `hpcgal.load` return. It prints as a table, in a terminal or in Jupyter.

    Attributes
    ----------
    estimates : dict of Estimate
        By name.
    diagnostics : dict
        See `Diagnostics`.
    arrays : mapping of arrays
        Profiles, samples and values for each star, under names such as `"scan/chi2"`.
    units : dict of str
        The unit of each array.
    method, settings, versions, timing
        What made it: the method's name, every setting with its default filled in, the libraries, and seconds.
    folder : Path or None
        Where it is stored, if it came from `run` or `load`.

    Examples
    --------
    >>> result = hpcgal.jeans.fit(None, {"mock": {"count": 3000}}, quiet=True)
    >>> result.estimates["rho_dm"].unit
    'Msun/pc3'
    >>> figure = result.plot("profiles")
    >>> hpcgal.load(result.save("my_run")).estimates == result.estimates
    True
    """

    estimates: dict[str, Estimate]
    diagnostics: D
    arrays: Mapping[str, Any]
    units: dict[str, str]
    method: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    timing: dict[str, float] = field(default_factory=dict)
    folder: Path | None = None

    @property
    def figures(self) -> list[str]:
        """The names of the figures that `plot` can draw."""
        return list(self._drawings())

    def plot(self, name: str | None = None) -> Figure:
        """Draw one of `figures`, by default the first.

        Returns
        -------
        matplotlib.figure.Figure
            A new one, which pyplot does not know. Jupyter shows it; elsewhere, call its `savefig`.
        """
        from hpcgal.io.figures import styled

        drawings = self._drawings()
        if (name := name or next(iter(drawings))) not in drawings:
            raise InputError(f"this result has no figure {name!r}; it has {', '.join(drawings)}")
        return styled(drawings[name])

    def save(self, folder: PathLike[str] | str) -> Path:
        """Write the arrays, summary, settings and figures to a new or empty folder, which `hpcgal.load` reads.

        Under MPI, any of the ranks may call this, or all of them.

        Returns
        -------
        Path
            The folder.
        """
        from hpcgal.results.files import save

        return save(self, Path(folder).expanduser(), self._drawings(), self._method().export)

    def __repr__(self) -> str:
        from hpcgal.results.display import as_text

        return as_text(self)

    def _repr_html_(self) -> str:
        from hpcgal.results.display import as_html

        return as_html(self)

    def _drawings(self) -> Drawings:
        return self._method().figures(self)

    def _method(self) -> Any:
        """Found by name, since a stored result holds no code."""
        return import_module(f"hpcgal.{self.method}").METHOD
