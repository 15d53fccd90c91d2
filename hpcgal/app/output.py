"""The output folder, which a run never shares with an earlier one."""

from contextlib import suppress
from pathlib import Path

from hpcgal.errors import InputError

CLAIM = "settings.json"


def claim_folder(chosen: Path | None, name: str, settings: str) -> Path:
    """Take `chosen`, or the next of runs/NAME-001, …, by being the one to write `settings` there."""
    try:
        if chosen is not None:
            if not _claim(chosen, settings):
                raise InputError(f"--output {chosen}: already holds files; choose a new or empty folder")
            return chosen
        runs = Path("runs")
        runs.mkdir(exist_ok=True)
        suffixes = [old.name.rpartition("-")[2] for old in runs.iterdir() if old.name.rpartition("-")[0] == name]
        number = max((int(suffix) for suffix in suffixes if suffix.isdecimal()), default=0) + 1
        while not _claim(folder := runs / f"{name}-{number:03d}", settings):
            number += 1
        return folder
    except OSError as error:
        raise InputError(f"cannot write results to {error.filename}: {error.strerror}; choose --output") from None


def release_if_unused(folder: Path) -> None:
    """After a failure, let the corrected run take the same folder."""
    with suppress(OSError):
        if [file.name for file in folder.iterdir()] == [CLAIM]:
            (folder / CLAIM).unlink()
            folder.rmdir()


def _claim(folder: Path, settings: str) -> bool:
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        return False
    try:
        with (folder / CLAIM).open("x", encoding="utf-8") as file:
            file.write(settings)
    except FileExistsError:
        return False
    return True
