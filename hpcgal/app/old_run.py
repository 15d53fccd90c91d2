"""Methods that are not yet a `Method` run through this."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from hpcgal.app.method import Method

type Drawings = Iterable[Callable[[], None]]


def run_job(
    name: str,
    settings: Any,
    compute: Any,
    figures: Any,
    output: Any,
    device: str,
    resume: bool = False,
    merge: Any = (),
    cpu_only: bool = False,
) -> Any:
    @dataclass(frozen=True)
    class Old(Method):
        def compute(self, settings: Any, job: Any) -> Any:
            return compute(settings, job)

        def figures(self, result: Any) -> Any:
            return {}

        def export(self, result: Any, folder: Any) -> None:
            for draw in figures(result):
                draw()

    return Old(name, type(settings), "", "", "", exports="all", cpu_only=cpu_only).run(
        settings, output, device, resume, merge
    )
