"""A result as a table: in a terminal, as plain text, and in Jupyter."""

from __future__ import annotations

import io
from html import escape
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Column, Table

if TYPE_CHECKING:
    from hpcgal.results.result import Result


def print_summary(console: Console, result: Result) -> None:
    (first, *headings), *rows = _estimates(result)
    table = Table(Column(first, no_wrap=True), *headings, box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*row)
    console.print(table, soft_wrap=False)
    for name, value in _diagnostics(result):
        console.print(f"  {name:<30}{value}")
    for warning in result.diagnostics.get("warnings", ()):
        console.print(f"warning: {warning}", style="yellow")


def as_text(result: Result) -> str:
    plain = {"markup": False, "highlight": False, "emoji": False, "force_terminal": False, "force_jupyter": False}
    print_summary(Console(file=(text := io.StringIO()), width=120, soft_wrap=True, **plain), result)  # type: ignore[arg-type]
    return f"hpcgal.{result.method}\n{text.getvalue().rstrip()}"


def as_html(result: Result) -> str:
    headings, *rows = _estimates(result)
    body, details = ("".join(_html_row(row, "td") for row in part) for part in (rows, _diagnostics(result)))
    warnings = "".join(f"<p><b>Warning:</b> {_html(text)}</p>" for text in result.diagnostics.get("warnings", ()))
    return (
        f"<table><caption>hpcgal.{_html(result.method)}</caption><thead>{_html_row(headings, 'th')}</thead>"
        f"<tbody>{body}</tbody></table>{warnings}"
        f"<details><summary>Diagnostics</summary><table>{details}</table></details>"
    )


def _html_row(cells: list[str], tag: str) -> str:
    return "<tr>" + "".join(f'<{tag} style="text-align: left">{_html(cell)}</{tag}>' for cell in cells) + "</tr>"


def _html(text: str) -> str:
    """Jupyter typesets what stands between two dollar signs, unless they are in different elements."""
    return escape(text).replace("$", "<span>$</span>")


def _estimates(result: Result) -> list[list[str]]:
    """The headings, and then a row for each estimate."""
    truth, notes = result.diagnostics.get("truth", {}), result.diagnostics.get("notes", {})
    rows = [["Estimate", "Value", "68% interval", "Unit", *["Mock's truth"] * bool(truth), *["Note"] * bool(notes)]]
    for name, estimate in result.estimates.items():
        interval = "none" if estimate.low is None else f"{estimate.low:.4g} to {estimate.high:.4g}"
        cells = [name, _number(estimate.value), interval, estimate.unit]
        rows.append([*cells, *[_number(truth.get(name))] * bool(truth), *[notes.get(name, "")] * bool(notes)])
    return rows


def _diagnostics(result: Result) -> list[list[str]]:
    return [[name, _number(value)] for name, value in result.diagnostics.items() if isinstance(value, float | int)]


def _number(value: float | None) -> str:
    if value is None:
        return "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e10 else f"{value:.4g}"
