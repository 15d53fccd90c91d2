"""What a fit gives: estimates, diagnostics, arrays and figures; how a fit is judged; and the files that store it."""

from hpcgal.results.files import load
from hpcgal.results.findings import Findings
from hpcgal.results.result import Diagnostics, Drawings, Estimate, Result

__all__ = ["Diagnostics", "Drawings", "Estimate", "Findings", "Result", "load"]
