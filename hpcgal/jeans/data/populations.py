"""Sub-populations: boxes in abundance, or the table's own labels."""

import numpy as np

from hpcgal.app.progress import Reporter
from hpcgal.errors import InputError
from hpcgal.io.tables import Column, Rows
from hpcgal.jeans.settings import MAX_POPULATIONS, AbundanceBoxSection

COLUMNS = {
    "feh": Column(required=False),
    "alpha": Column(required=False),
    "population": Column(required=False, kind="label"),
}
MIN_STARS = 50
NONE = -1


def in_box(box: AbundanceBoxSection, feh: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """A star on the border of two boxes belongs to the upper."""
    return (box.feh[0] <= feh) & (feh < box.feh[1]) & (box.alpha[0] <= alpha) & (alpha < box.alpha[1])


def assign(rows: Rows, boxes: dict[str, AbundanceBoxSection], reporter: Reporter) -> tuple[list[str], np.ndarray]:
    """The populations' names, and each star's number among them, or `NONE`."""
    needed = [
        key
        for key in ("feh", "alpha")
        if any(getattr(box, key) != getattr(AbundanceBoxSection(), key) for box in boxes.values())
    ]
    lacking = [key for key in needed if key not in rows]
    if boxes and not lacking:
        feh, alpha = (rows[key] if key in needed else np.zeros(len(rows)) for key in ("feh", "alpha"))
        numbers = np.full(len(rows), NONE)
        for number, box in enumerate(boxes.values()):
            numbers[in_box(box, feh, alpha)] = number
        return list(boxes), numbers
    if lacking:
        instead = "its population column is used" if "population" in rows else "its stars are one population"
        reporter.warn(f"{rows.file.name} has no column {' or '.join(lacking)} for [populations], so {instead}")
    if "population" not in rows or np.all(rows["population"] == ""):
        return ["all"], np.zeros(len(rows), int)
    labels, numbers = np.unique(rows["population"], return_inverse=True)
    if len(labels) > MAX_POPULATIONS:
        raise InputError(
            f"{rows.file}: population has {len(labels):,} different values, and at most {MAX_POPULATIONS} are "
            "fitted; it should be a label that many stars share"
        )
    if labels[0] == "":
        reporter.warn(
            f"left out {np.sum(numbers == 0):,} stars with no population, the first at {rows.place(np.argmin(numbers))}"
        )
        return labels[1:].tolist(), numbers - 1
    return labels.tolist(), numbers


def large_enough(counts: np.ndarray, names: list[str], where: str, reporter: Reporter) -> np.ndarray:
    """Whether each population can be fitted. It is an error if none can."""
    enough = counts >= MIN_STARS
    if not enough.any():
        found = (
            ", ".join(f"{name} has {count:.0f}" for name, count in zip(names, counts, strict=True)) or "there is none"
        )
        raise InputError(f"too few stars {where}: a population needs {MIN_STARS} with velocities, and {found}")
    for number in np.flatnonzero(~enough):
        reporter.warn(
            f"population {names[number]} is left out: it has too few stars {where} "
            f"({counts[number]:.0f} with velocities, and needs {MIN_STARS})"
        )
    return enough


def renumbered(
    numbers: np.ndarray, counted: np.ndarray, names: list[str], where: str, reporter: Reporter
) -> tuple[list[str], np.ndarray]:
    """Names and numbers without the populations that have too few `counted` stars."""
    counts = np.bincount(numbers[counted & (numbers != NONE)], minlength=len(names))
    enough = large_enough(counts, names, where, reporter)
    new = np.append(np.where(enough, np.cumsum(enough) - 1, NONE), NONE)
    return [name for name, kept in zip(names, enough, strict=True) if kept], new[numbers]


def abundance_map(rows: Rows, chosen: np.ndarray) -> dict[str, np.ndarray]:
    """The histogram of [Fe/H] and [α/Fe]: Zhang et al. (2013), Figure 1."""
    if "feh" not in rows or "alpha" not in rows:
        return {}
    both = np.column_stack([rows["feh"], rows["alpha"]])
    both = both[chosen & np.isfinite(both).all(axis=1)]
    if not len(both):
        return {}
    counts, feh, alpha = np.histogram2d(both[:, 0], both[:, 1], (50, 35), np.quantile(both, [0.001, 0.999], axis=0).T)
    return {"abundances/stars": counts, "abundances/feh": feh, "abundances/alpha": alpha}
