"""The example notebook, run in a real kernel."""

import json
from pathlib import Path

import nbformat
from nbclient import NotebookClient

NOTEBOOK = Path(__file__).resolve().parents[1] / "examples/tour.ipynb"
REPORT = """
import json
fits = {"surface_density_1kpc": disc, "sigma": dwarf, "alpha": well, "z_d": galaxy, "bar_angle": bar}
print(json.dumps({name: vars(result.estimates[name]) for name, result in fits.items()}))
"""
# Each truth, and the largest error that still counts as a measurement.
TRUTHS = {"surface_density_1kpc": (73.8, 6), "sigma": (3.7, 1.2), "alpha": (1.5, 0.15), "z_d": (0.3, 0.1)}


def test_the_tour_shows_tables_and_figures_and_recovers_its_mocks(tmp_path):
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell(REPORT))
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    *shown, report = (output for cell in notebook.cells for output in cell.get("outputs", ()))
    data = [output.get("data", {}) for output in shown]
    assert sum("<caption>hpcgal." in each.get("text/html", "") for each in data) == 5
    assert sum("image/png" in each for each in data) == 6
    assert [output.text for output in shown if output.get("name") == "stderr"] == []
    assert [file.name for file in tmp_path.iterdir()] == ["disc"]

    found = json.loads(report.text)
    for name, (truth, bound) in TRUTHS.items():
        error = (found[name]["high"] - found[name]["low"]) / 2
        assert abs(found[name]["value"] - truth) < 2.5 * error < 2.5 * bound, name
    assert abs(found["bar_angle"]["value"] - 27) < 10  # one step of its grid
