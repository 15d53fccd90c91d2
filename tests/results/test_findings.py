import pytest

from hpcgal.results import Estimate, Findings


@pytest.fixture
def found():
    findings = Findings((warnings := []).append)
    findings.estimates["mass"], findings.warnings = Estimate(2, 1, 3, "Msun"), warnings
    findings.hold("size", 4, "kpc")
    return findings


def test_a_sound_fit_has_intervals_and_no_faults(found):
    result = found.result({"stars": 5})
    assert result.estimates == {"mass": Estimate(2, 1, 3, "Msun"), "size": Estimate(4, unit="kpc")}
    expected = {"converged": True, "poor_fit": False, "on_edge": [], "mock": False, "truth": {}, "stars": 5}
    assert (result.diagnostics, found.warnings) == (expected | {"notes": {"size": "held fixed"}}, [])


def test_a_poor_fit_has_no_interval_and_says_why(found):
    found.at_edge("mass", "widen it")
    found.poor_fit("χ² is 9", "check the units")
    result = found.result({})
    assert result.estimates["mass"] == Estimate(2, None, None, "Msun")
    assert result.diagnostics["notes"] == {"mass": "poor fit; at the edge", "size": "held fixed"}
    assert (result.diagnostics["poor_fit"], result.diagnostics["on_edge"]) == (True, ["mass"])
    assert "χ² is 9" in found.warnings[1] and found.warnings[1].endswith("check the units")


def test_users_text_stays_text_in_jupyter_and_in_a_terminal(found):
    found.estimates[name := "<b>$x$ [red]"] = Estimate(1.5)
    result = found.result({"warnings": ["<script>"]})
    assert name in repr(result) and "1 to 3" in repr(result)
    html = result._repr_html_()
    assert "&lt;b&gt;<span>$</span>x" in html and "&lt;script&gt;" in html and "1 to 3" in html
