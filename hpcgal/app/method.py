"""The calls that every method offers: `fit`, `run`, `likelihood` and `mock_table`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from hpcgal import MERGING
from hpcgal.app.job import Job, computing, in_memory, open_job
from hpcgal.app.resuming import require_same_on_all_ranks
from hpcgal.app.running import run_in_folder
from hpcgal.app.settings import RunSettings
from hpcgal.errors import InputError
from hpcgal.io.tables import MemoryTable, cautions_to, is_table
from hpcgal.results import Diagnostics, Drawings, Result
from hpcgal.runtime.faults import failing_together
from hpcgal.runtime.ranks import Ranks, world

if TYPE_CHECKING:
    from astropy.table import Table
    from mpi4py.MPI import Intracomm

    from hpcgal.inference.likelihood import LogLikelihood

type Given[S] = S | Mapping[str, Any] | PathLike[str] | str | None


@dataclass(frozen=True)
class Method[S: RunSettings, D: Diagnostics]:
    """Every method keeps its parts in the same modules, which load only when they are needed."""

    name: str
    settings: type[S]
    exports: str = ""  # a `module:function` of (result, folder), which writes further files from the result alone
    table: str = "data"  # the section that `stars` fills; "" if the method takes no data
    cpu_only: bool = False

    def fit(
        self,
        stars: object = None,
        settings: Given[S] = None,
        *,
        device: str = "cpu",
        comm: Intracomm | None = None,
        quiet: bool = False,
    ) -> Result[D]:
        """Fit the data in memory. No folder is made, and no file is written.

        Parameters
        ----------
        stars : Table, DataFrame, dict of columns, path or None
            The data, with the columns that the method's page lists. With None, `data.file` of the settings, or else
            the method's mock.
        settings : dict, path or Settings, optional
            The tables of an input file as nested dictionaries, or the file's path. Values may be astropy quantities,
            and any `file` may be a table in memory.
        device : "cpu" or "gpu"
        comm : mpi4py communicator, optional
            The ranks that share the work; by default all. Each of them makes this call, and gets the whole result.
            All give the same `stars`, or else one gives them and the others None.
        quiet : bool
            Print no progress. Warnings are kept in the result either way.

        Returns
        -------
        Result

        Raises
        ------
        InputError
            If the data or the settings are at fault.

        Examples
        --------
        >>> stars = hpcgal.jeans.mock_table({"mock": {"count": 3000}}).to_pandas()
        >>> result = hpcgal.jeans.fit(stars, {"sun": {"distance": 8.18}}, quiet=True)
        >>> 50 < result.estimates["surface_density_1kpc"].value < 100
        True
        """
        ranks = _ranks(comm)
        with failing_together(ranks):
            chosen, job = self._completed(stars, settings, ranks), self._job(ranks, device, quiet)
            with computing():
                return in_memory(self.compute(chosen, job), self.name, chosen, job)

    def run(
        self,
        settings: Given[S] = None,
        output: PathLike[str] | str | None = None,
        device: str = "cpu",
        resume: bool = False,
        merge: Sequence[PathLike[str] | str] = (),
        *,
        stars: object = None,
        comm: Intracomm | None = None,
        quiet: bool = False,
    ) -> Result[D]:
        """`fit` with a folder, as the command does it: with checkpoints, figures, and the result's files.

        Parameters
        ----------
        settings, device, stars, comm, quiet
            As for `fit`.
        output : path, optional
            A new or empty folder; by default the next of `runs/NAME-001`, `runs/NAME-002` and so on.
        resume : bool
            Go on with the run in `output`, or the newest; start one if there is none.
        merge : list of paths
            For `m2m`: the folders of a scan's parts, whose finished points are taken.

        Returns
        -------
        Result
            Its arrays are read from the folder when they are asked for.

        Examples
        --------
        >>> hpcgal.jeans.run({"mock": {"count": 3000}}, "disc", quiet=True).folder.name
        'disc'
        """
        if merge and self.name not in MERGING:
            raise InputError(f"merge: a run of {self.name} has no parts; only {', '.join(MERGING)} can merge them")
        ranks = _ranks(comm)
        with failing_together(ranks):
            chosen, job = self._with_stars(stars, settings, ranks), self._job(ranks, device, quiet)
        return run_in_folder(self, chosen, job, Path(output) if output else None, resume, list(map(Path, merge)))

    def likelihood(
        self,
        stars: object = None,
        settings: Given[S] = None,
        *,
        device: str = "cpu",
        comm: Intracomm | None = None,
        quiet: bool = False,
    ) -> LogLikelihood:
        """The likelihood that `fit` uses, for a sampler or optimiser of your own. The data are read once, here.

        Parameters
        ----------
        stars, settings, device, quiet
            As for `fit`. The settings also choose the parameters.
        comm : mpi4py communicator, optional
            Ranks that share each evaluation, and so must all make the same calls. By default this process works
            alone, which leaves the ranks to your sampler.

        Returns
        -------
        LogLikelihood

        Examples
        --------
        >>> log_l = hpcgal.jeans.likelihood(None, {"mock": {"count": 3000}}, quiet=True)
        >>> list(log_l.parameters)[:3]
        ['surface_density_stars', 'z_h', 'rho_dm']
        """
        ranks = Ranks() if comm is None else _ranks(comm)
        with failing_together(ranks), computing():
            chosen, job = self._completed(stars, settings, ranks), self._job(ranks, device, quiet)
            with cautions_to(job.reporter.warn):
                return self._part("fitting.likelihood:log_likelihood")(chosen, job)

    def mock_table(self, settings: Given[S] = None) -> Table:
        """The mock data that `fit` uses when it is given none, as a pattern for your own table.

        Parameters
        ----------
        settings : dict, path or Settings, optional
            As for `fit`. `seed` and `[mock]` choose the mock.

        Returns
        -------
        astropy.table.Table

        Examples
        --------
        >>> hpcgal.jeans.mock_table({"mock": {"count": 500}}).colnames
        ['z', 'vz', 'vz_error', 'population']
        """
        with computing():
            return self._part("data.mock:mock_table")(self.settings.of(settings), self._job(Ranks(), "cpu", quiet=True))

    def compute(self, settings: S, job: Job) -> Result[D]:
        """Collective. The result is the same on every rank, but for its `Slices`."""
        with cautions_to(job.reporter.warn):
            return self._part("fitting.driver:compute")(settings, job)

    def figures(self, result: Result[D]) -> Drawings:
        return self._part("output.figures:figures")(result)

    def export(self, result: Result[D], folder: Path) -> None:
        if self.exports:
            self._part(self.exports)(result, folder)

    def _part(self, name: str) -> Any:
        return resolve_name(f"hpcgal.{self.name}.{name}")

    def _job(self, ranks: Ranks, device: str, quiet: bool) -> Job:
        if self.cpu_only and device == "gpu":
            raise InputError(f"device 'gpu': {self.name} runs on CPUs only; leave the option out")
        return open_job(ranks, device, quiet)

    def _completed(self, stars: object, settings: Given[S], ranks: Ranks) -> S:
        """Collective. With the stars, and the keys that follow from them."""
        chosen = self._with_stars(stars, settings, ranks)
        return chosen.of(chosen, ranks.on_root(chosen.decided_by_data))

    def _with_stars(self, stars: object, settings: Given[S], ranks: Ranks) -> S:
        """Collective."""
        if isinstance(stars, RunSettings) or str(stars if isinstance(stars, str | PathLike) else "").endswith(".toml"):
            raise InputError("stars: these are settings, which come second, after the stars or None")
        if isinstance(stars, Mapping) and any(isinstance(column, Mapping) for column in stars.values()):
            raise InputError("stars: must map names to arrays; settings come second, after the stars or None")
        if not self.table and ranks.count(stars is not None):
            raise InputError(f"stars: {self.name} fits no data; give None, and the settings after it")
        table = MemoryTable(stars) if is_table(stars) else stars
        if isinstance(table, str | PathLike):
            table = Path(table).expanduser().absolute()  # not relative to an input file, as its own paths are
        if ranks.count(stars is None) == ranks.size - 1 > 0:
            table = ranks.broadcast(table, root=ranks.count(ranks.rank * (stars is not None)))
        chosen = self.settings.of(settings, None if table is None else {self.table: {"file": table}})
        require_same_on_all_ranks(chosen, ranks)
        return chosen


def _ranks(comm: Intracomm | None) -> Ranks:
    if comm is not None and not (comm and hasattr(comm, "Allreduce")):
        raise InputError("comm: must be an mpi4py communicator that includes this process")
    return world() if comm is None else Ranks(comm)
