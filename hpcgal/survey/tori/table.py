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
from hpcgal.survey.galaxy import survey_in
from hpcgal.survey.problem import Problem
from hpcgal.survey.tori.integrals import Integrator
from hpcgal.survey.tori.origin import made_from
from hpcgal.survey.tori.panels import panels_of
from hpcgal.survey.tori.sampling import SamplingDensity
from hpcgal.survey.tori.settings import ToriSection
from hpcgal.survey.tori.stored import Block, Store
from hpcgal.survey.tori.visibility import HALVES, Rings, rings_of, visibility

GROUPS = 16  # of blocks, which the jackknife leaves out in turn
TIMED = "tori", "visibility", "integrals"  # as in `Block.seconds`
BLOCK_TORI, BLOCK_PAIRS = 4096, 2**30  # at most
BYTES_PER_ENTRY, BYTES_PER_TORUS = 8, 300  # every rank holds the second for every torus


def block_ranges(tori: int, stars: int) -> list[range]:
    count = GROUPS * math.ceil(tori / GROUPS / np.clip(BLOCK_PAIRS // stars, 16, BLOCK_TORI))
    return [range(*ends) for ends in pairwise(n * tori // count for n in range(count + 1))]


class Tables:
    """Collective. One for each of `points`, which give the potential's scanned parameter."""

    def __init__(self, problem: Problem, section: ToriSection, points: list[dict[str, float]]) -> None:
        self._problem, self._section, self._points, job = problem, section, points, problem.job
        self._ranges = block_ranges(section.count, problem.census.used)
        self.potentials = [problem.potential(**point) for point in points]
        origin, folder = made_from(problem, self.potentials), job.folder / "tables"
        self.store = Store(section.file, job.ranks) if section.file else Store.create(folder, origin, job.ranks)
        self.store.require_match(origin)

    def blocks(self, number: int) -> list[Block]:
        problem, job, section, potential = self._problem, self._problem.job, self._section, self.potentials[number]
        title = "Table" + "".join(f" at {name} = {value:g}" for name, value in self._points[number].items())
        blocks: list[Block] = []

        @cache
        def integrator() -> Integrator:
            survey = survey_in(potential, problem.settings)
            return Integrator(panels_of(problem.stars, survey, potential, section.reach, section.step), job.device)

        with job.timed("tables"), job.reporter.progress(title, len(self._ranges)) as advance:
            for index, tori in enumerate(self._ranges):
                file = self.store.file(number, index)
                try:
                    blocks.append(self.store.read(file, len(problem.stars)))
                    advance(skipped=1)
                except Damaged as damage:
                    if section.file:
                        raise InputError(
                            f"tori.file: cannot use {file}, since {damage}; finish its run with --resume, or make anew"
                        ) from None
                    if job.ranks.on_root(file.exists):
                        job.reporter.say(f"warning: {file} is damaged ({damage}), and is computed again")
                    blocks.append(self._compute(tori, potential, integrator()))
                    self.store.write(file, blocks[-1])
                    advance()
                    job.checkpoints.poll(job.ranks)
                if index == 0:
                    entries = blocks[0].losi.nnz * BYTES_PER_ENTRY + blocks[0].losi.indptr.nbytes
                    require_memory(
                        job.ranks, entries * len(self._ranges) + BYTES_PER_TORUS * section.count, "tori.count"
                    )
        seconds = np.sum([block.seconds for block in blocks], axis=0).tolist()
        job.timing.update(zip((f"table_{part}_cpu_s" for part in TIMED), seconds, strict=True))
        return blocks

    @cached_property
    def _density_and_rings(self) -> tuple[SamplingDensity, Rings]:
        """All potentials share these, and a stored table needs neither."""
        problem, volume, seed = self._problem, self._problem.samples.volume, self._problem.settings.seed
        return SamplingDensity(problem.potential(), problem.df, volume, seed), rings_of(volume, seed)

    def _compute(self, numbers: range, potential: Potential, integrator: Integrator) -> Block:
        job, section, (density, rings) = self._problem.job, self._section, self._density_and_rings
        ranks = job.ranks
        share, times = ranks.share(len(numbers)), [time.process_time()]
        mine = numbers[share.start : share.stop]
        actions, ln_density = density.draw(mine)
        tori = build_tori(potential, actions, section.tolerance).accepting(
            np.inf
        )  # to drop the resonant ones would bias f
        times.append(time.process_time())
        random = uniform(self._problem.settings.seed, "visibility", mine, 2 * HALVES)
        seen = visibility(tori, rings, section.visibility_points, random, job.device)
        times.append(time.process_time())
        ln_density, seen, *parts = map(np.concatenate, zip(*ranks.allgather([ln_density, seen, *tori]), strict=True))
        order = np.argsort(Tori(*parts).actions[:, 2])  # neighbours then pass and fail the kernel's tests alike
        ln_density, seen, tori = ln_density[order], seen[order], Tori(*parts).select(order)
        losi, lost = integrator(tori)
        seconds = ranks.total(np.diff([*times, time.process_time()])[:, None])
        return Block(losi, tori.actions, ln_density, seen, tori.error, np.array(ranks.count(lost)), seconds)
