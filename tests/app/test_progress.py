import io
import os
import subprocess
import sys

import pytest

from hpcgal.app import progress
from hpcgal.app.progress import Reporter


def test_a_batch_log_gets_plain_lines_with_the_time_left(capsys, monkeypatch):
    clock = iter([0, 8, 12, 16, 20])
    monkeypatch.setattr(progress.time, "perf_counter", lambda: next(clock))
    with Reporter(speaks=True).progress("Fitting", 4) as advance:
        for _ in range(4):
            advance()
    assert capsys.readouterr().out == "Fitting: 50%, 0:00:08 left\nFitting: done in 20.0 s\n"


def test_users_text_is_not_read_as_markup(capsys):
    Reporter(speaks=True).warn("[bold]a[/oops] :smile:")
    assert capsys.readouterr().out == "warning: [bold]a[/oops] :smile:\n"


def test_other_ranks_keep_their_warnings_in_silence(capsys):
    reporter = Reporter(speaks=False)
    reporter.warn("twice")
    reporter.warn("twice")
    assert (reporter.warnings, capsys.readouterr().out) == (["twice"], "")


def test_ranks_write_plain_lines_even_to_a_terminal(monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert Reporter(speaks=True).console.is_terminal
    monkeypatch.setenv("OMPI_COMM_WORLD_SIZE", "2")
    assert not Reporter(speaks=True).console.is_terminal


def test_a_latin_1_terminal_gets_escapes_for_what_it_lacks(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(shown := io.BytesIO(), encoding="latin-1"))
    Reporter(speaks=True).say("σ at 3°")
    assert shown.getvalue() == b"\\u03c3 at 3\xb0\n"


@pytest.mark.parametrize("as_terminal", ["0", "1"])
def test_a_run_outlives_the_reader_of_its_output(tmp_path, as_terminal):
    script = """
import sys
from hpcgal.app.progress import Reporter

reporter = Reporter(speaks=True)
with reporter.progress("Fitting", 2) as advance:
    for _ in range(2):
        reporter.say("a line")
        advance()
print("a library's warning", file=sys.stderr)
open(sys.argv[1], "w").close()
"""
    reading, writing = os.pipe()
    os.close(reading)
    command, variables = [sys.executable, "-c", script, tmp_path / "done"], os.environ | {"TTY_COMPATIBLE": as_terminal}
    status = subprocess.run(command, stdout=writing, stderr=writing, env=variables).returncode
    os.close(writing)
    assert (status, (tmp_path / "done").exists()) == (0, True)
