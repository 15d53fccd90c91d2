"""The input file of `hpcgal.nbody`. See docs/nbody.md."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from hpcgal.app.settings import (
    Count,
    Gyr,
    KmS,
    KmSKpc,
    Kpc,
    Myr,
    NotNegative,
    Number,
    OneOrMany,
    Positive,
    RunSettings,
    Section,
    SolarMasses,
    TableSection,
)

ParticleCount = Annotated[Count, Field(ge=1, le=2_000_000_000)]
PatternSpeed = Annotated[KmSKpc, Field(ge=-1000, le=1000)]
Cells = Annotated[Count, Field(ge=16, le=240, multiple_of=2)]  # table indices must be exact in float32


class HaloSection(Section):
    v_c: Annotated[KmS, Field(ge=0, le=2000)] = 248.0
    r_c: Annotated[Kpc, Field(ge=0.01, le=1e4)] = 15.2


class MeshSection(Section):
    plane_cells: Cells = 96
    height_cells: Cells = 64
    plane_cell: Annotated[Kpc, Field(ge=0.005, le=2)] = 0.08
    height_cell: Annotated[Kpc, Field(ge=0.005, le=2)] = 0.04
    softening: Annotated[Kpc, Field(ge=0.001, le=2)] = 0.06


class SnapshotSource(TableSection):
    """A snapshot to start from; without a file, the shipped bar."""

    types: Annotated[list[int], OneOrMany] | None = None
    pattern_speed: PatternSpeed | None = None
    potential: Literal["mesh", "direct"] = "mesh"

    def further_files(self) -> list[Path]:
        from hpcgal.io.snapshots import pieces_of

        return pieces_of(self.file) if self.file and self.file.is_file() else []


class Disc(Section):
    mass: Annotated[SolarMasses, Field(ge=1e7, le=1e13)] = 4.25e10
    scale_length: Annotated[Kpc, Field(ge=0.3, le=15)] = 1.9
    scale_height: Annotated[Kpc, Field(ge=0.02, le=5)] = 0.2
    toomre_q: Annotated[Number, Field(gt=0, le=5)] = 1.2


class Particles(Section):
    count: Annotated[ParticleCount, Field(ge=100)] = 1_000_000


class Evolution(Section):
    duration: Annotated[Gyr, Field(gt=0, le=100)] = 1.94
    step: Annotated[Myr, Field(ge=1e-3)] = 1.0

    @model_validator(mode="after")
    def _step_fits(self) -> Self:
        if self.step > 1000 * self.duration:
            raise ValueError("step (in Myr) is longer than duration (in Gyr)")
        return self


class SnapshotSection(Section):
    count: Annotated[Count, Positive] | None = None
    compact: bool = False
    others_before: Annotated[Myr, NotNegative] = 200.0


class Settings(RunSettings):
    particles: Particles = Particles()
    disc: Disc = Disc()
    halo: HaloSection = HaloSection()
    mesh: MeshSection = MeshSection()
    evolution: Evolution = Evolution()
    snapshot: SnapshotSection = SnapshotSection()
