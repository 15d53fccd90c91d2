"""Compiled kernels on disk: one process compiles each, and the others wait for it and load it."""

import fcntl
import hashlib
import os
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import platformdirs
from filelock import FileLock
from llvmlite import binding


@cache
def cache_folder() -> Path:
    """A folder for this source code on this kind of CPU.

    numba notices edits only in a kernel's own file, not in the functions that it calls, so the name
    depends on all of the source.
    """
    digest = hashlib.sha256(f"{numba.__version__} {binding.get_host_cpu_features().flatten()}".encode())
    # numba's own index does not tell a kernel that checks its bounds from one that does not.
    digest.update(f"{binding.get_host_cpu_name()} {bool(numba.config.BOUNDSCHECK)}".encode())
    for file in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(f"{file} {file.stat().st_mtime_ns}".encode() + file.read_bytes())
    folder = Path(os.environ.get("HPCGAL_CACHE") or platformdirs.user_cache_dir("hpcgal"))
    folder /= digest.hexdigest()[:16]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as trial:
            fcntl.flock(trial, fcntl.LOCK_EX)
    except OSError:
        # A home that is read-only or has no locks, as on some compute nodes, costs only a compilation.
        _private.append(tempfile.TemporaryDirectory(prefix="hpcgal-"))
        return Path(_private[0].name)
    return folder


_private: list[tempfile.TemporaryDirectory[str]] = []  # kept alive until exit, which removes it


def cached(jit: Callable[..., Any], config: Any, function: Callable[..., Any]) -> Any:
    """Apply numba's `jit` with its cache in our folder, leaving the setting as it was for the user's code."""
    before, config.CACHE_DIR = config.CACHE_DIR, str(cache_folder())
    try:
        return jit(function, cache=True)
    finally:
        config.CACHE_DIR = before


def compile_in_turn(kernel: Any, card: str = "") -> Any:
    """Let one process at a time compile `kernel`, since all of its signatures share an index file.

    Once the cache holds a signature, no rank waits for another.
    """
    compile_freely, folder = kernel.compile, cache_folder()

    def compile_signature(signature: Any) -> Any:
        done = folder / f"{kernel.__name__}.{hashlib.sha256(f'{card} {signature}'.encode()).hexdigest()[:16]}.done"
        if not done.exists():
            with FileLock(folder / f"{kernel.__name__}.lock"):
                if not done.exists():
                    compiled = compile_freely(signature)
                    done.touch()
                    return compiled
        return compile_freely(signature)

    kernel.compile = compile_signature  # which numba calls on meeting new types
    return kernel
