"""The [tori] table of an input file, which chooses the torus route."""

from typing import Annotated

from pydantic import Field

from hpcgal.app.settings import Count, InputPath, Number, Section


class ToriSection(Section):
    count: Annotated[Count, Field(ge=64, le=10**8)] = Field(default=50_000, description="Tori in the library")
    file: InputPath | None = Field(
        default=None, description="The `index.json` of an earlier run's tables, to use again"
    )
    tolerance: Annotated[Number, Field(ge=1e-6, le=0.1)] = Field(
        default=3e-3, description="The [error](tori.md#error-and-status) that a torus aims at"
    )
    reach: Annotated[Number, Field(ge=3, le=6)] = Field(
        default=4.5, description="Pairs that miss by more standard errors than this are not stored"
    )
    step: Annotated[Number, Field(ge=0.005, le=0.2)] = Field(
        default=0.05, description="The longest panel of a sightline, in ln distance"
    )
    visibility_points: Annotated[Count, Field(ge=64, le=2**17)] = Field(
        default=1024, description="On each torus, at least. Narrow beams need more, and a warning says so"
    )
    least_n_eff: Annotated[Number, Field(ge=0, le=1000)] = Field(
        default=10.0, description="Stars with fewer effective tori take the Stäckel route's likelihood"
    )
    draws: Annotated[Count, Field(ge=0, le=10**6)] = Field(
        default=512, description="From the posterior, by importance sampling"
    )
