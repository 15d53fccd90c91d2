"""The one place that judges a fit and words its warnings. A method reports what it found, and gets a result."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import cast

from numpy.typing import ArrayLike

from hpcgal.io.parallel import Slices
from hpcgal.results.result import Diagnostics, Estimate, Result

HELD, AT_EDGE, CUT_BY_EDGE, NOT_CONVERGED = "held fixed", "at the edge", "interval cut by the edge", "not converged"


class Findings:
    """Gathers estimates, arrays and faults. `warn` takes each warning; `advice` always says what the user can do."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self.warn = warn
        self.estimates: dict[str, Estimate] = {}
        self.on_edge: list[str] = []
        self.arrays: dict[str, ArrayLike | Slices] = {}
        self.units: dict[str, str] = {}
        self._notes: dict[str, list[str]] = {}
        self._converged = True
        self._misfits: list[str] = []

    def store(self, name: str, values: ArrayLike | Slices, unit: str = "") -> None:
        self.arrays[name], self.units[name] = values, unit

    def note(self, name: str, text: str) -> None:
        """Put a remark beside an estimate."""
        if text and text not in self._notes.setdefault(name, []):
            self._notes[name].append(text)

    def hold(self, name: str, value: float, unit: str) -> None:
        """Report a parameter that was not fitted."""
        self.estimates[name] = Estimate(value, unit=unit)
        self.note(name, HELD)

    def at_edge(self, name: str, advice: str, *, only_interval: bool = False, derived: Iterable[str] = ()) -> None:
        """The best value, or just an end of the interval, reaches an end of the range. `derived` share the note."""
        self.on_edge += [name] * (name not in self.on_edge)
        for each in (name, *derived):
            self.note(each, CUT_BY_EDGE if only_interval else AT_EDGE)
        subject = f"the interval of {name} reaches" if only_interval else f"the best {name} lies at"
        self.warn(f"{subject} the edge of its range, so read it as a limit; {advice}")

    def not_converged(self, evidence: str, advice: str) -> None:
        """A search or sampler on which the estimates rest did not finish."""
        self._converged = False
        self.warn(f"{NOT_CONVERGED}: {evidence}; {advice}")

    def poor_fit(self, evidence: str, advice: str, note: str = "poor fit") -> None:
        """The model failed a test of goodness. Intervals assume that it is right, so none is given."""
        self._misfits += [note] * (note not in self._misfits)
        self.warn(f"{note}: {evidence}, so the estimates may be biased, and have no intervals; {advice}")

    def result[D: Diagnostics](self, diagnostics: D, truth: Mapping[str, float] | None = None) -> Result[D]:
        """`diagnostics` are the method's own. Only a mock has a `truth`."""
        faults, estimates, notes = [NOT_CONVERGED] * (not self._converged) + self._misfits, {}, {}
        for name, estimate in self.estimates.items():
            remarks = self._notes.get(name, [])
            if remarks := remarks if HELD in remarks else faults + remarks:
                notes[name] = "; ".join(remarks)
            estimates[name] = replace(estimate, low=None, high=None) if self._misfits else estimate
        shared = Diagnostics(
            converged=self._converged,
            poor_fit=bool(self._misfits),
            on_edge=self.on_edge,
            notes=notes,
            mock=truth is not None,
            truth=dict(truth or {}),
        )
        return Result(estimates, cast(D, {**diagnostics, **shared}), self.arrays, self.units)
