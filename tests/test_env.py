"""How tools/env chooses its Python, on a PATH of imitations that install nothing."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
FAKE_PYTHON = """#!{real} -S
import pathlib, sys
sys.version_info, sys.executable = {version}, __file__
match sys.argv[1:]:
    case ["-c", code]:
        exec(code)
    case ["--version"]:
        print("Python", *sys.version_info)
    case ["-m", "venv", "--clear", folder]:
        import shutil
        shutil.rmtree(folder, ignore_errors=True)
        pathlib.Path(folder, "bin").mkdir(parents=True)
        pathlib.Path(folder, "bin/python").symlink_to(__file__)
    case ["-m", "pip", *options]:
        print("pip", *options)
        sys.exit(pathlib.Path("offline").exists())
"""


class Machine:
    def __init__(self, folder):
        self.folder = folder
        (folder / "tools").mkdir()
        for name in ("tools/env", "pyproject.toml"):
            shutil.copy(ROOT / name, folder / name)
        (folder / ".python-version").write_text("3.14\n")
        (folder / "first").mkdir()
        for tool in ("bash", "cat", "cmp", "cp", "dirname"):
            (folder / "first" / tool).symlink_to(shutil.which(tool))
        self.python("first/python3", 15)

    def program(self, name, text):
        (file := self.folder / name).parent.mkdir(exist_ok=True)
        file.write_text(text)
        file.chmod(0o755)
        return file

    def python(self, name, minor):
        return self.program(name, FAKE_PYTHON.format(real=sys.executable, version=(3, minor, 0)))

    def run(self, **variables):
        variables["PATH"] = f"{self.folder}/first:{self.folder}/second"
        command = ["tools/env", "python", "--version"]
        return subprocess.run(command, cwd=self.folder, env=variables, capture_output=True, text=True)


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def test_the_named_version_is_found_behind_a_shim_that_fails(machine):
    machine.program("first/python3.14", "#!/bin/sh\necho 'pyenv: python3.14: command not found' >&2\nexit 127\n")
    machine.python("second/python3.14", 14)
    first, second = machine.run(), machine.run()
    assert first.stdout == second.stdout == "Python 3 14 0\n"
    assert "--only-binary :all:" in first.stderr
    assert "pyenv" not in first.stderr
    assert second.stderr == ""


def test_without_that_version_one_line_says_how_to_get_it(machine):
    machine.program("first/python3.14", "#!/bin/sh\nexit 127\n")
    done = machine.run()
    assert done.returncode == 2
    (line,) = done.stderr.splitlines()
    assert "needs Python 3.14: install uv" in line
    assert not (machine.folder / ".venv").exists()


def test_uv_supplies_a_missing_python(machine):
    fetched = machine.python("fetched/python", 14)
    asked = "run --no-project --python 3.14 python"
    machine.program("first/uv", f'#!/bin/sh\n[ "$1 $2 $3 $4 $5" = "{asked}" ] && shift 5 && exec "{fetched}" "$@"\n')
    assert machine.run().stdout == "Python 3 14 0\n"


def test_an_environment_made_by_another_python_is_rebuilt(machine):
    machine.python("first/python3.14", 14)
    assert machine.run(PYTHON="python3").stdout == "Python 3 15 0\n"
    (left_over := machine.folder / ".venv/left_over").touch()
    done = machine.run()
    assert done.stdout == "Python 3 14 0\n"
    assert "pip install" in done.stderr
    assert not left_over.exists()


@pytest.mark.parametrize("name", ["old/python", "absent"])
def test_a_named_python_that_will_not_do_is_refused(machine, name):
    machine.python("old/python", 13)
    done = machine.run(PYTHON=name)
    assert (done.returncode, done.stderr) == (2, f"PYTHON={name} is not a working Python 3.14 or later\n")


def test_a_failed_install_is_tried_again(machine):
    machine.python("first/python3.14", 14)
    (offline := machine.folder / "offline").touch()
    failed = machine.run()
    assert (failed.returncode, failed.stdout) == (2, "")
    offline.unlink()
    done = machine.run()
    assert done.returncode == 0
    assert "pip install" in done.stderr
