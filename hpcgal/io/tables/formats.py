"""Telling a file's format from its first bytes, since its name may mislead."""

import gzip
import re
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hpcgal.errors import InputError
from hpcgal.io.tables.fixed_width import fixed_width_kind, open_fixed_width
from hpcgal.io.tables.raw import RawTable
from hpcgal.io.tables.text import open_text
from hpcgal.runtime.memory import require_memory
from hpcgal.runtime.ranks import Ranks

MEMORY_PER_BYTE, MEMORY_PER_LINE = 2, 200  # of a text file
SAMPLED_BYTES = 2**20


@contextmanager
def reading(file: Path) -> Iterator[None]:
    """Report a file that is absent, forbidden or damaged as the user's to put right."""
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{file}: no such file.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{file} cannot be read: {getattr(error, 'strerror', None) or error}.") from error


def is_hdf5(file: Path) -> bool:
    import h5py

    return bool(h5py.is_hdf5(file))


def is_gzipped(file: Path) -> bool:
    with file.open("rb") as stream:
        return stream.read(2) == b"\x1f\x8b"


def opened(file: Path, mode: str = "rb", **options: Any) -> Any:
    return (gzip.open if is_gzipped(file) else open)(file, mode, **options)


def open_table(file: Path, sought: Collection[str]) -> RawTable:
    """The folded names in `sought` help to find the header, or the table among several."""
    if is_hdf5(file):
        return _binary().open_hdf5(file, sought)
    with opened(file) as stream:
        start = stream.read(SAMPLED_BYTES)
        samples = max(file.stat().st_size / max(getattr(stream, "fileobj", stream).tell(), 1), 1)
    if start.startswith(b"SIMPLE  ="):
        return _binary().open_fits(file, sought)
    if start.startswith(b"\x89HDF"):
        raise InputError(f"{file} is gzipped HDF5, which cannot be read in place. Unpack it with gunzip.")
    advice = "text is read whole, so keep only the columns that are needed, or save it as FITS or HDF5"
    need = samples * (MEMORY_PER_BYTE * len(start) + MEMORY_PER_LINE * start.count(b"\n"))
    require_memory(Ranks(), int(need), str(file), advice)
    if re.match(rb"(\xef\xbb\xbf)?\s*<(\?xml|!--|!DOCTYPE VOTABLE|(\w+:)?VOTABLE)", start):
        return _binary().open_votable(file, sought)
    try:
        with opened(file, "rt", encoding="utf-8-sig") as characters:
            content = characters.read()
    except UnicodeDecodeError:
        content = "\0"
    if "\0" in content:
        raise InputError(
            f"{file} is not UTF-8 text, FITS, VOTable or HDF5. Save it as one of these, such as 'CSV UTF-8'."
        )
    lines = content.split("\n")
    del content
    if kind := fixed_width_kind(start):
        return open_fixed_width(file, lines, kind)
    return open_text(file, lines, sought)


def _binary() -> Any:
    """Imported on first use, since plain text needs none of astropy's tables."""
    from hpcgal.io.tables import binary

    return binary
