"""A digest of a user's function or class, by which a resumed run can tell that it was edited.

It covers the code, and all that the code can reach: defaults, closures, globals, and the user's other functions,
classes and modules. Libraries, hpcgal among them, count by name alone, so they may be upgraded.
"""

import copyreg
import dis
import hashlib
import inspect
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property, partial
from importlib import import_module
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from hpcgal.potentials.base import Potential
from hpcgal.potentials.wrapped import PROBES

LIBRARIES = {"hpcgal", "astropy", "numba", "numpy", "scipy"}  # never the user's own, wherever they are installed
INSTALLED = {"site-packages", "dist-packages"}


def fingerprint(function: Any) -> dict[str, str]:
    """Bytecode is what runs, even in a notebook or after its file has changed. Source serves on another Python."""
    bytecode, source = (_Digests(function, by_source).of(function).hex() for by_source in (False, True))
    return {"python": sys.version.split()[0], "bytecode": bytecode, "source": source}


def is_same_code(old: dict[str, str], new: dict[str, str]) -> bool:
    return old["bytecode"] == new["bytecode"] or (old["python"] != new["python"] and old["source"] == new["source"])


class _Digests:
    def __init__(self, function: Any, by_source: bool) -> None:
        function = inspect.unwrap(function)
        function = function.func if isinstance(function, partial) else function
        self._own_package = _package(getattr(function, "__module__", None))  # is the user's even if pip installed it
        self._by_source = by_source
        self._seen: dict[int, tuple[Any, bytes]] = {}  # holds each object, so that its id is not used again

    def of(self, value: Any) -> bytes:
        if isinstance(value, bytes):
            return hashlib.sha256(value).digest()
        if isinstance(value, float):
            return self.of(f"{value:.12g}")  # another CPU may have computed other last digits
        if value is None or isinstance(value, str | int | complex):
            return self.of(ascii(value).encode())
        if id(value) not in self._seen:
            self._seen[id(value)] = value, b"cycle"
            self._seen[id(value)] = value, self.of(b"".join(map(self.of, self._parts(value))))
        return self._seen[id(value)][1]

    def _parts(self, value: Any) -> Iterator[Any]:
        if type(value) in (list, tuple):
            yield from value
        elif type(value) is dict:
            yield from value.items()
        elif isinstance(value, set | frozenset):
            yield from sorted(map(self.of, value))
        elif isinstance(value, np.ndarray | np.generic):
            yield from _array_parts(value)
        elif isinstance(value, CodeType):
            yield from self._code_parts(value)
        elif isinstance(value, FunctionType):
            yield from self._function_parts(value)
        elif isinstance(value, MethodType):
            yield from (value.__func__, value.__self__)
        elif isinstance(value, property):
            yield from (value.fget, value.fset)
        elif isinstance(value, cached_property):
            yield value.func
        elif isinstance(value, staticmethod | classmethod):
            yield value.__func__
        elif isinstance(value, ModuleType):
            yield from self._members(value) if self._is_users(value.__name__) else [value.__name__]
        elif isinstance(value, type):
            is_users = self._is_users(value.__module__)
            yield from [value.__bases__, *self._members(value)] if is_users else [_name(value)]
        else:
            yield from (type(value), _state(value))

    def _code_parts(self, code: CodeType) -> Iterator[Any]:
        if self._by_source:
            with suppress(OSError):
                yield inspect.getsource(code)
                return
        yield from (code.co_varnames, code.co_argcount, code.co_kwonlyargcount, code.co_exceptiontable)
        yield from ((step.opname, step.argval) for step in dis.get_instructions(code))

    def _function_parts(self, function: FunctionType) -> Iterator[Any]:
        reached = {}
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # not assigned yet
                reached[name] = cell.cell_contents
        if not self._is_users(function.__globals__.get("__name__")):
            yield from (_name(function), *reached.values())  # a library's closure may hold the user's function
            return
        steps = list(_instructions(function.__code__))
        for index, step in enumerate(steps):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in function.__globals__:
                reached[step.argval] = function.__globals__[step.argval]
            elif step.opname == "IMPORT_NAME":
                level, members = (earlier.argval for earlier in steps[index - 2 : index])
                reached |= self._imported("." * level + step.argval, members or (), function)
        yield from (function.__code__, function.__defaults__, function.__kwdefaults__, vars(function))
        names = {step.argval for step in steps if isinstance(step.argval, str)}
        for name, value in sorted(reached.items()):
            is_users_module = isinstance(value, ModuleType) and self._is_users(value.__name__)
            yield name, self._members(value, names) if is_users_module else value

    def _imported(self, name: str, members: Collection[str], function: FunctionType) -> dict[str, ModuleType]:
        """The user's modules behind an import within a function, which may not have run yet."""
        found = {}
        with suppress(ImportError):
            name = resolve_name(name, function.__globals__.get("__package__"))
            for module in (name, *(f"{name}.{member}" for member in members)) if self._is_users(name) else ():
                with suppress(ImportError):
                    found[f"import {module}"] = import_module(module)
        return found

    def _members(self, owner: Any, names: Collection[str] | None = None) -> list[tuple[str, Any]]:
        """Of a module or class: those with these `names`, or else all but Python's own records."""
        return [
            (name, member)
            for name, member in sorted(vars(owner).items())
            if (names is None or name in names)
            and not name.startswith(("_abc_", "__annotat"))
            and (not name.startswith("__") or isinstance(member, FunctionType))
        ]

    def _is_users(self, module: str | None) -> bool:
        package = _package(module)
        if package in LIBRARIES or package in sys.stdlib_module_names:
            return False
        if package in (self._own_package, "__main__", ""):
            return True
        spec = getattr(sys.modules[package], "__spec__", None) if package in sys.modules else find_spec(package)
        places = [spec.origin or "", *(spec.submodule_search_locations or ())] if spec else []
        return not any(INSTALLED & set(Path(place).parts) for place in places)


def _package(module: str | None) -> str:
    return (module or "").partition(".")[0]


def _name(value: type | FunctionType) -> str:
    """Without the module, since an upgrade may move it within its package."""
    return f"{_package(value.__module__)} {value.__qualname__}"


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from (step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _array_parts(value: Any) -> Iterator[Any]:
    array = np.asarray(value)
    yield from (array.shape, str(getattr(value, "unit", "")), np.ma.getmask(value).tobytes())
    if array.dtype.kind == "f":
        mantissa, exponent = np.frexp(array)
        yield from (mantissa.astype(np.float32).tobytes(), exponent.tobytes())  # rounded, as single numbers are
    else:
        yield array.tolist() if array.dtype.hasobject else array.tobytes()


def _state(value: Any) -> Any:
    """What an object holds, without what it has only cached."""
    if isinstance(value, Potential):
        return value.potential(PROBES.reshape(-1, 3)), value.pattern_speed, value.bar_angle
    if _package(type(value).__module__) == "agama" and hasattr(value, "potential"):  # shows Python no state
        return value.potential(PROBES.reshape(-1, 3))
    if value is np.random.mtrand._rand:  # seeded anew in each process, and held by all of scipy.stats
        return None
    if _package(type(value).__module__) == "astropy" and hasattr(value, "bases"):  # a unit
        return str(value)
    if "__wrapped__" in getattr(value, "__dict__", ()):  # a cached, vectorised or compiled function
        return value.__wrapped__
    try:
        reduce = copyreg.dispatch_table.get(type(value))
        pickled = reduce(value) if reduce else value.__reduce_ex__(4)
    except Exception:  # a lock, an open file, or an object of a compiled library
        return getattr(value, "__dict__", None)
    if isinstance(pickled, str):
        return pickled
    cached = {name for kind in type(value).__mro__ for name, x in vars(kind).items() if isinstance(x, cached_property)}
    parts = [list(part) if isinstance(part, Iterator) else part for part in pickled]
    if len(parts) > 2 and isinstance(parts[2], dict):
        parts[2] = {name: member for name, member in parts[2].items() if name not in cached}
    return parts
