"""Findings, with the numerical error that Monte Carlo integration gives to each estimate."""

from collections.abc import Callable, Collection, Mapping

from hpcgal.results import Findings, Result
from hpcgal.survey.output.diagnostics import SurveyDiagnostics


class SurveyFindings(Findings):
    def __init__(self, warn: Callable[[str], None]) -> None:
        super().__init__(warn)
        self.numerical_errors: dict[str, float] = {}
        self.diagnostics = SurveyDiagnostics(numerical_error=self.numerical_errors, parameters_on_edge=self.on_edge)

    def noisier_than(self, limit: float, but: Collection[str] = ()) -> str:
        """Lists the estimates whose numerical error is above this share of their interval's half-width."""
        shares = {
            name: 2 * self.numerical_errors[name] / (estimate.high - estimate.low)
            for name, estimate in self.estimates.items()
            if estimate.low is not None and estimate.high is not None and name not in [*self.on_edge, *but]
        }
        return ", ".join(f"{name} ({share:.0%})" for name, share in shares.items() if share > limit)

    def finish(self, truth: Mapping[str, float] | None) -> Result[SurveyDiagnostics]:
        return self.result(self.diagnostics, truth)
