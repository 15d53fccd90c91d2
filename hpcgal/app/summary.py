"""The table that ends a run."""

from rich import box
from rich.console import Console
from rich.table import Column, Table

from hpcgal.io.results import Result


def print_summary(console: Console, result: Result) -> None:
    truth = result.diagnostics.get("truth", {})
    notes = result.diagnostics.get("notes", {})
    table = Table(Column("Estimate", no_wrap=True), "Value", "68% interval", "Unit", box=box.SIMPLE_HEAD)
    if truth:
        table.add_column("Mock's truth")
    if notes:
        table.add_column("Note")
    for name, estimate in result.estimates.items():
        interval = "none" if estimate.low is None else f"{estimate.low:.4g} to {estimate.high:.4g}"
        cells = [name, _number(estimate.value), interval, estimate.unit]
        table.add_row(*cells, *[_number(truth.get(name))] * bool(truth), *[notes.get(name, "")] * bool(notes))
    console.print(table, soft_wrap=False)
    for name, value in result.diagnostics.items():
        if isinstance(value, float | int):
            console.print(f"  {name:<30}{_number(value)}")
    for warning in result.diagnostics["warnings"]:
        console.print(f"warning: {warning}", style="yellow")
    console.print(f"Results are in {result.folder} ({result.timing['total_s']:.1f} s)")


def _number(value: float | None) -> str:
    if value is None:
        return "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e10 else f"{value:.4g}"
