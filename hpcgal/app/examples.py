"""`hpcgal example`: the shipped input files."""

from pathlib import Path

from hpcgal.errors import InputError
from hpcgal.runtime.ranks import world

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the inputs inside the package; a checkout has them beside it.
INPUTS = _PACKAGE / "inputs" if (_PACKAGE / "inputs").is_dir() else _PACKAGE.parent / "inputs"


def example(name: str | None) -> None:
    """List the inputs, or copy one to the working folder."""
    world().on_root(_list if name is None else lambda: _copy(name.removesuffix(".toml")))


def _texts() -> dict[str, str]:
    return {file.stem: file.read_text(encoding="utf-8") for file in sorted(INPUTS.glob("*.toml"))}


def _list() -> None:
    for name, text in _texts().items():
        print(f"{name:<18}{text.splitlines()[0].removeprefix('# ')}")


def _copy(name: str) -> None:
    texts = _texts()
    if name not in texts:
        raise InputError(f"there is no example '{name}'; choose from {', '.join(texts)}")
    text = texts[name].replace(f"inputs/{name}.toml", f"{name}.toml")
    try:
        with Path(f"{name}.toml").open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"cannot write {name}.toml: {error.strerror}") from None
    print(f"Wrote {name}.toml. Its second line says how to run it.")
