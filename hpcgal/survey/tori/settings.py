"""The [tori] table of an input file, which chooses the torus route."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from hpcgal.app.settings import Count, InputPath, Number, Section


class ToriSection(Section):
    """`file` is the index of an earlier run's tables. `reach` is in standard errors."""

    count: Annotated[Count, Field(ge=64, le=10**8)] = 50_000
    file: InputPath | None = None
    tolerance: Annotated[Number, Field(ge=1e-6, le=0.1)] = 1e-3
    accept: Annotated[Number, Field(ge=1e-6, le=1)] = 0.1
    reach: Annotated[Number, Field(ge=3, le=6)] = 4.5
    step: Annotated[Number, Field(ge=0.005, le=0.2)] = 0.05
    visibility_points: Annotated[Count, Field(ge=64, le=2**17)] = 1024
    least_n_eff: Annotated[Number, Field(ge=0, le=1000)] = 10.0
    draws: Annotated[Count, Field(ge=0, le=10**6)] = 512

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.accept < self.tolerance:
            raise ValueError("accept must not be below tolerance")
        return self
