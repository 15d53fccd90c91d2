"""Spectra gathered into stars, with the weighted means of Martinez et al. (2011), eqs. 14 to 16."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from hpcgal.app.progress import Reporter
from hpcgal.dwarf.data.spectra import PROPER_MOTION, SpectrumColumns, read_spectra
from hpcgal.dwarf.settings import Settings
from hpcgal.errors import InputError
from hpcgal.io.tables import Column, read_table, refuse_placeholders

MAX_STARS, MAX_INSTRUMENTS = 100_000, 10
MIN_STARS_FOR_TERM = 3  # stars with a metallicity or a proper motion, for that term to be used


@dataclass(frozen=True)
class MultiEpochStars:
    """Spectra are in order of star, then date; `star_index` gives the star of each.

    A membership term that is not used is None.
    `instruments` have offsets; `instrument_flags` (instruments, spectra) is 1 where one of them took a spectrum.
    `metallicity` has rows of values and errors, and `proper_motion` those of `PROPER_MOTION`, with NaN for none.
    """

    labels: np.ndarray
    star_index: np.ndarray
    days: np.ndarray
    velocities: np.ndarray
    errors: np.ndarray
    instruments: list[str]
    instrument_flags: np.ndarray
    absolute_magnitude: np.ndarray
    radius: np.ndarray | None
    metallicity: np.ndarray | None
    metallicity_unit: str
    proper_motion: np.ndarray | None
    foreground_sample: np.ndarray | None
    truth: dict[str, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.labels)

    def described(self) -> str:
        """Counts of each kind of data, which show a user whether a column went unrecognised."""
        known = {
            "seen more than once": np.sum(self.epochs > 1),
            "with positions": 0 if self.radius is None else len(self),
            "with magnitudes": np.isfinite(self.absolute_magnitude).sum(),
            "with metallicities": 0 if self.metallicity is None else np.isfinite(self.metallicity[0]).sum(),
            "with proper motions": 0 if self.proper_motion is None else np.isfinite(self.proper_motion[0]).sum(),
        }
        return f"{len(self):,} stars; " + ", ".join(f"{count:,} {what}" for what, count in known.items())

    def total(self, values: np.ndarray) -> np.ndarray:
        """The sum over each star's spectra, along the last axis."""
        return np.add.reduceat(values, self.starts[:-1], axis=-1)

    def spectra(self, star: int | np.integer) -> slice:
        return slice(self.starts[star], self.starts[star + 1])

    @cached_property
    def starts(self) -> np.ndarray:
        return np.searchsorted(self.star_index, np.arange(len(self) + 1))

    @cached_property
    def epochs(self) -> np.ndarray:
        return np.diff(self.starts)

    @cached_property
    def variance(self) -> np.ndarray:
        """Of the mean velocity, eq. 15."""
        return 1 / self.total(self.errors**-2)

    @cached_property
    def v(self) -> np.ndarray:
        """The weighted mean velocity, eq. 14."""
        return self.variance * self.total(self.velocities / self.errors**2)

    @cached_property
    def chi2(self) -> np.ndarray:
        """Of a constant velocity. The exponent of eq. 16 is −χ²/2."""
        return self.total(((self.velocities - self.v[self.star_index]) / self.errors) ** 2)


def load_stars(settings: Settings, reporter: Reporter) -> MultiEpochStars:
    if settings.is_mock:
        from hpcgal.dwarf.data.mock import draw_mock

        return gather(draw_mock(settings, reporter), settings, reporter)
    return gather(read_spectra(settings, reporter), settings, reporter)


def gather(columns: SpectrumColumns, settings: Settings, reporter: Reporter) -> MultiEpochStars:
    order = np.lexsort((columns["v"], columns["mjd"], columns["star"]))
    columns = {name: values[order] for name, values in columns.items()}
    labels, first, star_index = np.unique(columns["star"], return_index=True, return_inverse=True)
    if not 2 <= len(labels) <= MAX_STARS:
        raise InputError(f"data: a dispersion needs from 2 to {MAX_STARS:,} stars, and there are {len(labels):,}")
    ignored, instruments = settings.sample.ignore, _offset_instruments(columns["instrument"], settings)

    def usable(values: np.ndarray | None, term: str) -> np.ndarray | None:
        count = 0 if values is None or term in ignored else int(np.isfinite(values[0]).sum())
        if values is not None and count >= MIN_STARS_FOR_TERM and np.nanstd(values[0]) > 0:
            return values
        if count:
            reporter.warn(f"the {term.replace('_', ' ')} term is left out, since too few stars differ in it")
        return None

    indicator = "ew" if "ew" in columns else "feh"
    metallicity = _averaged(columns[indicator], columns[f"{indicator}_error"], first) if indicator in columns else None
    motion = np.array([columns[name][first] for name in PROPER_MOTION]) if "pmra" in columns else None
    radius = usable(columns["radius"][None, first], "position")
    if radius is None and (settings.model.likelihood == "full" or settings.model.third == "component"):
        raise InputError("model: the full likelihood, and a third component, need the stars' positions")
    return MultiEpochStars(
        labels,
        star_index,
        np.nan_to_num(columns["mjd"], posinf=0, neginf=0),
        columns["v"],
        columns["v_error"],
        instruments,
        (columns["instrument"] == np.array(instruments, str)[:, None]).astype(float),
        columns["abs_mag"][first],
        None if radius is None else radius[0],
        usable(metallicity, "metallicity"),
        "Å" if indicator == "ew" else "dex",
        usable(motion, "proper_motion"),
        _foreground_sample(settings),
        {name: columns[name][first] for name in ("member", "binary") if name in columns},
    )


def _averaged(values: np.ndarray, errors: np.ndarray, first: np.ndarray) -> np.ndarray:
    """Values with no errors count as exact, which leaves their scatter to the intrinsic spread."""
    precision = np.isfinite(values) / np.nan_to_num(errors, nan=1e-6).clip(1e-6) ** 2
    total = np.add.reduceat(precision, first)
    total[total == 0] = np.nan
    return np.array([np.add.reduceat(precision * np.nan_to_num(values), first) / total, total**-0.5])


def _offset_instruments(instrument: np.ndarray, settings: Settings) -> list[str]:
    found, counts = np.unique(instrument, return_counts=True)
    names = found.tolist()
    reference = settings.sample.reference_instrument or names[counts.argmax()]
    if len(names) > MAX_INSTRUMENTS:
        raise InputError(
            f"data: the column instrument has {len(names)} names, and at most {MAX_INSTRUMENTS} are fitted"
        )
    if reference not in names:
        raise InputError(f"sample.reference_instrument: is {reference!r}, but the instruments are {', '.join(names)}")
    others = [name for name in names if name != reference]
    given = {key.removeprefix("offset_") for key in settings.given_priors if key.startswith("offset_")}
    for name in given - set(others):
        raise InputError(f"priors.offset.{name}: the instruments with an offset are: {', '.join(others) or 'none'}")
    return others


def _foreground_sample(settings: Settings) -> np.ndarray | None:
    if not settings.foreground.file:
        return None
    rows = read_table(source := settings.foreground.table_source("foreground"), {"v": Column("km/s")})
    refuse_placeholders(rows, source)
    rows.require(np.isfinite(rows["v"]), "v", "every star of the foreground's sample needs a velocity")
    if len(rows) < 50:
        raise InputError(f"{rows.file}: a foreground's sample needs at least 50 stars, and this has {len(rows)}")
    return rows["v"]
