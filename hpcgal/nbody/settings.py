"""The input file of `hpcgal.nbody`. See docs/nbody.md."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from hpcgal.app.potential_settings import PotentialSection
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
CellCount = Annotated[Count, Field(ge=16, le=240, multiple_of=2)]  # table indices must be exact in float32


class HaloSection(Section):
    v_c: Annotated[KmS, Field(ge=0, le=2000)] = Field(
        248.0, description="Of the rigid halo, Φ = ½ v_c² ln(1 + r²/r_c²)"
    )
    r_c: Annotated[Kpc, Field(ge=0.01, le=1e4)] = Field(15.2, description="Its core radius")


type RigidSection = HaloSection | PotentialSection


class MeshSection(Section):
    plane_cells: CellCount = Field(96, description="Along x and along y")
    height_cells: CellCount = Field(64, description="Along z")
    plane_cell: Annotated[Kpc, Field(ge=0.005, le=2)] = Field(0.08, description="The width of the central cell")
    height_cell: Annotated[Kpc, Field(ge=0.005, le=2)] = Field(0.04, description="Its height")
    softening: Annotated[Kpc, Field(ge=0.001, le=2)] = Field(0.06, description="Plummer's")


class SnapshotSourceSection(TableSection):
    """A snapshot to start from; without a file, the shipped bar."""

    types: Annotated[list[int], OneOrMany] | None = Field(
        None, description="Gadget's particle types to read. By default the stars'"
    )
    cosmological: bool | None = Field(
        None, description="Whether a Gadget file's values carry h and the scale factor. By default its header decides"
    )
    pattern_speed: PatternSpeed | None = Field(
        None, description="The snapshot's. By default the one that it stores, or else a measured one"
    )
    potential: Literal["mesh", "direct"] = Field(
        "mesh", description="How its potential is tabulated. Direct summation costs particles × cells"
    )

    def further_files(self) -> list[Path]:
        from hpcgal.io.snapshots import pieces_of

        return pieces_of(self.file) if isinstance(self.file, Path) and self.file.is_file() else []

    def further_physics(self) -> dict[str, str]:
        from hpcgal.io.snapshots import corrected_reading

        is_file = isinstance(self.file, Path) and self.file.is_file()
        return {"reading": corrected_reading(self.table_source("particles"), self.types)} if is_file else {}


class DiscSection(Section):
    mass: Annotated[SolarMasses, Field(ge=1e7, le=1e13)] = Field(4.25e10, description="Of all stars")
    scale_length: Annotated[Kpc, Field(ge=0.3, le=15)] = Field(1.9, description="Σ ∝ exp(−R/length), cut at ten")
    scale_height: Annotated[Kpc, Field(ge=0.02, le=5)] = Field(0.2, description="ρ ∝ sech²(z/height), cut at ten")
    toomre_q: Annotated[Number, Field(gt=0, le=5)] = Field(1.2, description="The same at all radii")


class ParticlesSection(Section):
    count: Annotated[ParticleCount, Field(ge=100)] = Field(1_000_000, description="Particles in the disc")


class EvolutionSection(Section):
    duration: Annotated[Gyr, Field(gt=0, le=100)] = Field(1.94, description="Of the run")
    step: Annotated[Myr, Field(ge=1e-3)] = Field(
        1.0, description="One that is unstable at the disc's centre is refused"
    )

    @model_validator(mode="after")
    def _step_fits(self) -> Self:
        if self.step > 1000 * self.duration:
            raise ValueError("step (in Myr) is longer than duration (in Gyr)")
        return self


class SnapshotSection(Section):
    count: Annotated[Count, Positive] | None = Field(
        None, description="Particles in `snapshot.hdf5`, which carry the whole mass. By default all"
    )
    compact: bool = Field(False, description="Round to 1 pc and 0.1 km/s, and compress")
    others_before: Annotated[Myr, NotNegative] = Field(
        200.0, description="How long before the end `other_particles.hdf5` is written"
    )


class ParticleRunSettings(RunSettings):
    """What `nbody` and `m2m` share: the rigid matter around the particles, and the mesh."""

    halo: HaloSection = HaloSection()
    potential: PotentialSection | None = None
    mesh: MeshSection = MeshSection()

    @property
    def rigid(self) -> RigidSection:
        return self.potential or self.halo

    @model_validator(mode="after")
    def _one_rigid_potential(self) -> Self:
        if self.potential is None:
            return self
        if "halo" in self.model_fields_set:
            raise ValueError("halo and potential conflict: each gives all of the rigid matter, so leave one out")
        if not (self.potential.parts or self.potential.function or "model" in self.potential.given):
            raise ValueError("potential: give the rigid matter as parts, or as a function")
        self.potential.build().require_axisymmetry("the rigid matter around the particles")
        return self

    @model_serializer(mode="wrap")
    def _without_unused_halo(self, dump: SerializerFunctionWrapHandler) -> dict[str, object]:
        """So that a result's settings can be given again."""
        return {key: value for key, value in dump(self).items() if not (key == "halo" and self.potential)}


class Settings(ParticleRunSettings):
    particles: ParticlesSection = ParticlesSection()
    disc: DiscSection = DiscSection()
    evolution: EvolutionSection = EvolutionSection()
    snapshot: SnapshotSection = SnapshotSection()
