"""A result, as the reports gather it."""

from collections.abc import Collection
from typing import Any

from hpcgal.app.progress import Reporter
from hpcgal.results import Estimate, Result


class Findings:
    def __init__(self, reporter: Reporter) -> None:
        self.warn = reporter.warn
        self.estimates: dict[str, Estimate] = {}
        self.diagnostics: dict[str, Any] = {}
        self.notes: dict[str, str] = {}
        self.faults: list[str] = []  # noted beside every fitted estimate
        self.numerical_errors: dict[str, float] = {}
        self.on_edge: list[str] = []
        self._arrays: dict[str, Any] = {}
        self._units: dict[str, str] = {}

    def store(self, name: str, values: Any, unit: str = "") -> None:
        self._arrays[name], self._units[name] = values, unit

    def hold(self, name: str, value: float, unit: str) -> None:
        self.estimates[name], self.notes[name] = Estimate(value, unit=unit), "held fixed"

    def at_edge(self, name: str, warning: str, note: str = "at the edge") -> None:
        self.on_edge.append(name)
        self.notes[name] = note
        self.warn(warning)

    def noisier_than(self, limit: float, but: Collection[str] = ()) -> str:
        """Lists the estimates whose numerical error is above this share of their interval's half-width."""
        shares = {
            name: 2 * self.numerical_errors[name] / (estimate.high - estimate.low)
            for name, estimate in self.estimates.items()
            if estimate.low is not None and estimate.high is not None and name not in [*self.on_edge, *but]
        }
        return ", ".join(f"{name} ({share:.0%})" for name, share in shares.items() if share > limit)

    def result(self) -> Result:
        notes = dict(self.notes)
        for name in self.numerical_errors if self.faults else ():
            notes[name] = "; ".join(filter(None, [*self.faults, notes.get(name)]))
        gathered = {
            "on_edge": bool(self.on_edge),
            "parameters_on_edge": self.on_edge,
            "numerical_error": self.numerical_errors,
            "notes": notes,
        }
        return Result(self.estimates, self.diagnostics | gathered, self._arrays, self._units)
