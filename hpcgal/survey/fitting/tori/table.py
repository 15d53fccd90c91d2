"""The table of one potential: computed block by block, or read back. Ranks share a block's tori, then its stars."""

import math
import time
from functools import cache, cached_property
from itertools import pairwise

import numpy as np

from hpcgal.actions import build_tori
from hpcgal.actions.tori import Tori
from hpcgal.errors import InputError
from hpcgal.io.checkpoints import Damaged
from hpcgal.potentials import Potential
from hpcgal.runtime.memory import require_memory
from hpcgal.runtime.random import uniform
from hpcgal.survey.data.observer import survey_in
from hpcgal.survey.fitting.problem import SurveyProblem
from hpcgal.survey.fitting.tori.objective import GROUPS, TorusLikelihood
from hpcgal.survey.fitting.tori.origin import made_from
from hpcgal.survey.model.tori.integrals import SightlineIntegrator
from hpcgal.survey.model.tori.panels import panels_of
from hpcgal.survey.model.tori.sampling import SamplingDensity
from hpcgal.survey.model.tori.stored import TableBlock, TableStore
from hpcgal.survey.model.tori.visibility import HALVES, RingSelection, rings_of, visibility
from hpcgal.survey.settings import ToriSection

TIMED = "tori", "visibility", "integrals"  # as in `TableBlock.seconds`
BLOCK_TORI, BLOCK_PAIRS = 4096, 2**30  # at most
BYTES_PER_ENTRY, BYTES_PER_TORUS = 8, 300  # every rank holds the second for every torus


def block_ranges(tori: int, stars: int) -> list[range]:
    count = GROUPS * math.ceil(tori / GROUPS / np.clip(BLOCK_PAIRS // stars, 16, BLOCK_TORI))
    return [range(*ends) for ends in pairwise(n * tori // count for n in range(count + 1))]


class TorusTables:
    """Collective. One for each of `points`, which give the potential's scanned parameter.

    Without a folder or `tori.file` there is no `store`, and tables live in memory alone.
    """

    def __init__(self, problem: SurveyProblem, section: ToriSection, points: list[dict[str, float]]) -> None:
        self._problem, self._section, self._points, job = problem, section, points, problem.job
        self._ranges = block_ranges(section.count, problem.star_counts.used)
        self.potentials = [problem.potential(**point) for point in points]
        self._kept: dict[int, list[TableBlock]] = {}
        origin = made_from(problem, self.potentials)
        self.store: TableStore | None = None
        if section.file:
            self.store = TableStore(section.file, job.ranks)
        elif job.folder:
            self.store = TableStore.create(job.folder / "tables", origin, job.ranks)
        if self.store:
            self.store.require_match(origin)

    def likelihood(self, number: int) -> TorusLikelihood:
        blocks, potential = self._kept.get(number) or self._blocks(number), self.potentials[number]
        return TorusLikelihood(blocks, potential, self._problem.likelihood(potential), self._section.least_n_eff)

    def keep(self, number: int, blocks: list[TableBlock]) -> None:
        """This table will be needed again. If it cannot be read back, it is held in place of the last such one."""
        if not self.store:
            self._kept = {number: blocks}

    def _blocks(self, number: int) -> list[TableBlock]:
        problem, job, section, potential = self._problem, self._problem.job, self._section, self.potentials[number]
        title = "Table" + "".join(f" at {name} = {value:g}" for name, value in self._points[number].items())
        blocks: list[TableBlock] = []
        held = 1 if self.store else min(len(self._points), 2)  # this table, and the best so far

        @cache
        def integrator() -> SightlineIntegrator:
            survey = survey_in(potential, problem.settings)
            return SightlineIntegrator(
                panels_of(problem.stars, survey, potential, section.reach, section.step), job.device
            )

        with job.timed("tables"), job.reporter.progress(title, len(self._ranges)) as advance:
            for index, tori in enumerate(self._ranges):
                if block := self._read(number, index):
                    advance(skipped=1)
                else:
                    block = self._compute(tori, potential, integrator())
                    if self.store:
                        self.store.write(self.store.file(number, index), block)
                    advance()
                    job.checkpoints.poll(job.ranks)
                blocks.append(block)
                if index == 0:
                    entries = (block.losi.nnz * BYTES_PER_ENTRY + block.losi.indptr.nbytes) * len(self._ranges)
                    require_memory(job.ranks, held * (entries + BYTES_PER_TORUS * section.count), "tori.count")
        seconds = np.sum([block.seconds for block in blocks], axis=0).tolist()
        job.timing.update(zip((f"table_{part}_cpu_s" for part in TIMED), seconds, strict=True))
        return blocks

    def _read(self, number: int, index: int) -> TableBlock | None:
        """None if the block has to be computed."""
        if not self.store:
            return None
        job, file = self._problem.job, self.store.file(number, index)
        try:
            return self.store.read(file, len(self._problem.stars))
        except Damaged as damage:
            if self._section.file:
                raise InputError(
                    f"tori.file: cannot use {file}, since {damage}; resume its run, or leave out tori.file"
                ) from None
            if job.ranks.on_root(file.exists):
                job.reporter.say(f"warning: {file} is damaged ({damage}), and is computed again")
            return None

    @cached_property
    def _density_and_rings(self) -> tuple[SamplingDensity, RingSelection]:
        """All potentials share these, and a stored table needs neither."""
        problem, volume, seed = self._problem, self._problem.samples.volume, self._problem.settings.seed
        return SamplingDensity(problem.potential(), problem.df, volume, seed), rings_of(volume, seed)

    def _compute(self, numbers: range, potential: Potential, integrator: SightlineIntegrator) -> TableBlock:
        job, section, (density, rings) = self._problem.job, self._section, self._density_and_rings
        ranks = job.ranks
        share, times = ranks.share(len(numbers)), [time.process_time()]
        mine = numbers[share.start : share.stop]
        actions, ln_density = density.draw(mine)
        # Inexact tori are kept, since dropping the resonant orbits would bias f.
        tori = build_tori(potential, actions, section.tolerance).accepting(np.inf)
        times.append(time.process_time())
        random = uniform(self._problem.settings.seed, "visibility", mine, 2 * HALVES)
        seen = visibility(tori, rings, section.visibility_points, random, job.device)
        times.append(time.process_time())
        ln_density, seen, *parts = map(np.concatenate, zip(*ranks.allgather([ln_density, seen, *tori]), strict=True))
        order = np.argsort(Tori(*parts).actions[:, 2])  # neighbours then pass and fail the kernel's tests alike
        ln_density, seen, tori = ln_density[order], seen[order], Tori(*parts).select(order)
        losi, lost = integrator(tori)
        seconds = ranks.total(np.diff([*times, time.process_time()])[:, None])
        return TableBlock(losi, tori.actions, ln_density, seen, tori.error, np.array(ranks.count(lost)), seconds)
