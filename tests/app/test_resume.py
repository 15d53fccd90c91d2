"""Stopping and resuming, in one process."""

import errno
import json
import shutil
import signal
import threading
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pytest

import hpcgal
from hpcgal.app.checkpoints import Checkpoints
from hpcgal.app.output import claim_folder
from hpcgal.errors import InputError, Stopped, StorageError
from hpcgal.io.snapshots import snapshot_time
from hpcgal.m2m.data.mock import SHIPPED_MOCK
from hpcgal.m2m.fitting.evolution import ModelEvolution
from hpcgal.m2m.fitting.groups import RankGroup
from hpcgal.units import MYR
from tests.helpers import ALONE
from tests.runtime import small_runs
from tests.runtime.small_runs import assert_identical

ONE_STEP = {"wall_time": 0}
THREE_SPEEDS = {"pattern_speed": [30, 36, 45]}


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def runs(small_bar):
    scan = partial(small_runs.run, "scan", particles={"file": small_bar})
    return {"scan": scan, "disc": partial(small_runs.run, "disc")}


@pytest.fixture(scope="module")
def unbroken(runs, tmp_path_factory):
    return {name: run(tmp_path_factory.mktemp(name), checkpoint={"enabled": False}) for name, run in runs.items()}


def stop(run, times=1, folder="run", **changes):
    for _ in range(times):
        with pytest.raises(Stopped, match=r"checkpoint\.wall_time"):
            run(folder, resume=True, checkpoint=ONE_STEP, **changes)


def stored(folder="run"):
    return sorted(file.name for file in Path(folder, "checkpoints").iterdir())


@pytest.mark.parametrize(("name", "steps"), [("scan", 24), ("disc", 5)])
def test_a_run_stopped_at_every_step_gives_the_unbroken_result(runs, unbroken, name, steps):
    stop(runs[name], steps)
    result = runs[name]("run", resume=True)
    assert_identical(result, unbroken[name])
    assert result.diagnostics == unbroken[name].diagnostics
    assert len(stored()) == {"scan": 4, "disc": 2}[name]
    assert not (unbroken[name].folder / "checkpoints" / stored()[-1]).exists()


def test_a_finished_run_is_not_done_again(runs, capsys):
    first = runs["disc"]("run")
    shutil.rmtree("run/checkpoints")
    assert runs["disc"]("run", resume=True).timing == first.timing
    assert "has already finished" in capsys.readouterr().out


def flip_a_weight(file):
    with h5py.File(file, "r+") as checkpoint:
        checkpoint["particles/weights"][0, 5] *= 1.0000002


@pytest.mark.parametrize("damage", [flip_a_weight, lambda file: file.write_bytes(file.read_bytes()[:-100])])
@pytest.mark.parametrize("both", [False, True])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(runs, unbroken, damage, both, capsys):
    stop(runs["scan"], 3)
    capsys.readouterr()
    for name in stored()[not both :]:
        damage(Path("run/checkpoints", name))
    assert_identical(runs["scan"]("run", resume=True), unbroken["scan"])
    said = capsys.readouterr().out
    assert "speed_1-000003.h5 is damaged" in said
    assert ("Resuming from run/checkpoints/speed_1-000002.h5" in said) != both


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"halo": {"v_c": 240}}, "halo.v_c was 248.0 and is now 240.0"),
        ({"seed": 2}, "seed was 1 and is now 2"),
        ({"scan": {"bar_angle": [20, 41]}}, "scan.bar_angle was"),
        ({"evolution": {"duration": 0.04}}, "evolution.duration was 0.05 and is now 0.04 .a run can only be length"),
        ({"data": {"file": SHIPPED_MOCK}}, "data.file was not set and is now a file"),
        ({"extra_data": {"more": {"file": SHIPPED_MOCK}}}, "extra_data.more.file was not set"),
    ],
)
def test_other_physics_is_refused_by_its_key_and_changes_nothing(runs, changes, message):
    stop(runs["scan"])
    before = {file: file.read_bytes() for file in Path("run").rglob("*.*") if file.name != ".lock"}
    with pytest.raises(InputError, match=f"cannot resume run with other physics: .*{message}"):
        runs["scan"]("run", resume=True, **changes)
    assert before == {file: file.read_bytes() for file in before}


def test_another_method_is_refused(runs):
    stop(runs["disc"])
    with pytest.raises(InputError, match="method was 'nbody' and is now 'm2m'"):
        runs["scan"]("run", resume=True)


def test_a_file_counts_by_its_contents_not_its_place(runs):
    def data(name):
        return {"file": name, "frame": "galactocentric"}

    shutil.copy(SHIPPED_MOCK, "here.ecsv")
    stop(runs["scan"], data=data("here.ecsv"))
    moved = Path("here.ecsv").rename("there.ecsv")
    stop(runs["scan"], data=data("there.ecsv"))
    with pytest.raises(InputError, match=r"data\.file: there is no file .*here\.ecsv"):
        runs["scan"]("run", resume=True, data=data("here.ecsv"))
    moved.write_text(moved.read_text().replace("\n-10.0 -4.0", "\n-11.0 -4.0"))
    with pytest.raises(InputError, match=r"data\.file has other contents"):
        runs["scan"]("run", resume=True, data=data("there.ecsv"))


def test_data_sets_in_another_order_are_refused(runs):
    data = {"file": SHIPPED_MOCK, "frame": "galactocentric"}
    stop(runs["scan"], extra_data={"a": data, "b": data})
    with pytest.raises(InputError, match="the order of extra_data was"):
        runs["scan"]("run", resume=True, extra_data={"b": data, "a": data})


def test_every_piece_of_a_snapshot_counts(small_bar):
    for piece in (0, 1):
        with h5py.File(shutil.copy(small_bar, f"s.{piece}.hdf5"), "r+") as file:
            file["Header"].attrs["NumFilesPerSnapshot"] = 2
    scan = partial(small_runs.run, "scan", particles={"file": "s.0.hdf5"})
    stop(scan)
    with h5py.File("s.1.hdf5", "r+") as file:
        file["PartType2/Velocities"][0, 0] = 1
    with pytest.raises(InputError, match=r"particles\.file, piece 2 has other contents"):
        scan("run", resume=True)


def test_a_run_says_how_it_read_its_snapshot_and_a_key_overrules_the_header(small_bar, capsys):
    with h5py.File(shutil.copy(small_bar, "s.hdf5"), "r+") as file:
        del file["Parameters"]
        for name in ("Coordinates", "Velocities"):
            file[f"PartType2/{name}"].attrs.clear()
        file["Header"].attrs.update(Time=1.0, Omega0=0.3, BoxSize=100.0, HubbleParam=0.9)
    said = {}
    for flag in (None, False):
        stop(partial(small_runs.run, "scan", particles={"file": "s.hdf5", "cosmological": flag}), folder=str(flag))
        said[flag] = capsys.readouterr().out
    assert "with h = 0.9" in said[None] and "set particles.cosmological" in said[None]
    assert "read type 2 of an isolated run" in said[False] and "set particles.cosmological" not in said[False]
    assert "of 4.72e+10 Msun" in said[None] and "of 4.25e+10 Msun" in said[False]


def test_a_run_that_began_with_a_misread_snapshot_is_refused(small_bar):
    with h5py.File(shutil.copy(small_bar, "s.hdf5"), "r+") as file:
        file["PartType2/GFM_StellarFormationTime"] = np.arange(6000) - 10
    scan = partial(small_runs.run, "scan", particles={"file": "s.hdf5"})
    stop(scan, 2)
    record = json.loads(Path("run/physics.json").read_text())
    del record["physics"]["particles.reading"]
    Path("run/physics.json").write_text(json.dumps(record))
    with pytest.raises(InputError, match=r"particles\.reading was not set and is now .Arepo's winds left out"):
        scan("run", resume=True)


def test_a_key_that_the_stored_run_did_not_know_may_only_have_its_default(runs):
    stop(runs["scan"])
    record = json.loads(Path("run/physics.json").read_text())
    del record["physics"]["density.error"]
    Path("run/physics.json").write_text(json.dumps(record))
    with pytest.raises(InputError, match=r"density\.error was not set"):
        runs["scan"]("run", resume=True, density={"error": 0.3})
    stop(runs["scan"])


@pytest.mark.parametrize(
    ("name", "short", "long"),
    [
        ("disc", {"duration": 0.005}, {"duration": 0.025}),
        ("scan", {"duration": 0.05, "step": 0.2}, {"duration": 0.1, "step": 0.2}),
    ],
)
def test_a_lengthened_run_equals_one_that_was_long_from_the_start(runs, name, short, long):
    first = runs[name]("run", evolution=short)
    times = first.arrays["history/time"]
    assert_identical(runs[name]("run", resume=True, evolution=long), runs[name]("long", evolution=long))
    np.testing.assert_array_equal(hpcgal.load("run/earlier-1").arrays["history/time"], times)
    np.testing.assert_array_equal(first.arrays["history/time"], times)


@pytest.mark.parametrize("finished", [True, False])
def test_a_disc_lengthened_only_a_little_writes_its_other_particles_anew(runs, finished):
    snapshot = {"count": 1000, "others_before": 3}
    runs["disc"]("run", snapshot=snapshot) if finished else stop(runs["disc"], 5, snapshot=snapshot)
    result = runs["disc"]("run", resume=True, snapshot=snapshot, evolution={"duration": 0.007})
    assert "other_particles.hdf5 is only 2 Myr before the end" in result.diagnostics["warnings"]
    assert snapshot_time(Path("run/other_particles.hdf5")) == pytest.approx(5 * MYR)


@pytest.fixture
def failing(monkeypatch):
    """The speeds in `.speeds` raise, and `.tried` lists all that were begun."""
    fit = RankGroup.fit

    def fit_or_fail(group, name, plan, *arguments):
        fit_or_fail.tried.append(plan.speed)
        if plan.speed in fit_or_fail.speeds:
            raise FloatingPointError("resonance")
        return fit(group, name, plan, *arguments)

    fit_or_fail.speeds, fit_or_fail.tried = {36}, []
    monkeypatch.setattr(RankGroup, "fit", fit_or_fail)
    return fit_or_fail


def test_a_failed_point_is_kept_with_its_reason_and_retried_only_on_request(runs, unbroken, failing):
    scan = partial(runs["scan"], scan=THREE_SPEEDS)
    stop(scan, 13)
    result = scan("run", resume=True)
    assert failing.tried.count(36) == 1
    assert_identical(result, unbroken["scan"])
    (failure,) = result.diagnostics["failed_points"]
    assert (failure["pattern_speed"], failure["reason"].splitlines()[-1]) == (36, "FloatingPointError: resonance")
    assert any("left out the pattern speed 36" in warning for warning in result.diagnostics["warnings"])

    failing.speeds = set()
    assert scan("run", resume=True).diagnostics["failed_points"] == [failure]
    retried = scan("run", resume=True, checkpoint={"retry_failed": True})
    assert retried.diagnostics["failed_points"] == []
    assert_identical(retried, scan("whole"))


def test_a_merge_takes_up_a_point_that_its_part_has_retried(runs, failing):
    retry = {"resume": True, "checkpoint": {"retry_failed": True}}
    part = partial(runs["scan"], "part", scan=THREE_SPEEDS | {"part": 1, "parts": 1})
    merge = partial(runs["scan"], "all", scan=THREE_SPEEDS, merge=["part"])
    part()
    assert merge().arrays["scan/pattern_speed"].tolist() == [30, 45]
    failing.speeds = set()
    part(**retry)
    assert merge(**retry).arrays["scan/pattern_speed"].tolist() == [30, 36, 45]


def test_a_scan_that_fails_everywhere_is_an_error_and_frees_its_folder(runs, failing):
    failing.speeds = {30, 45}
    with pytest.raises(InputError, match="no pattern speed could be fitted"):
        runs["scan"]("run")
    assert not Path("run").exists()


def test_merged_parts_give_the_whole_scan_with_no_more_work(runs, unbroken, monkeypatch):
    for part in (1, 2):
        result = runs["scan"](f"part{part}", scan={"part": part, "parts": 2})
        assert result.arrays["scan/pattern_speed"].tolist() == [(30, 45)[part - 1]]
    assert_identical(runs["scan"]("one_missing", merge=["cancelled", "part2"]), unbroken["scan"])
    monkeypatch.delattr(ModelEvolution, "update")
    assert_identical(runs["scan"]("all", merge=["part1", "part2"]), unbroken["scan"])
    with pytest.raises(InputError, match=r"cannot merge part1 with other physics: seed"):
        runs["scan"]("other", merge=["part1"], seed=5)
    with pytest.raises(InputError, match="absent: is no run of hpcgal"):
        runs["scan"]("other", merge=["absent"])


def test_a_full_disk_leaves_the_last_checkpoint_whole(runs, unbroken, monkeypatch):
    stop(runs["scan"], 2)
    usage = shutil.disk_usage(".")
    with monkeypatch.context() as patch, pytest.raises(StorageError, match=r"No space left .* add --resume"):
        patch.setattr(shutil, "disk_usage", lambda folder: usage._replace(free=100_000))
        runs["scan"]("run", resume=True)
    assert stored() == ["speed_1-000001.h5", "speed_1-000002.h5"]
    assert_identical(runs["scan"]("run", resume=True), unbroken["scan"])


@pytest.mark.parametrize(
    ("number", "remedy"), [(errno.ENOLCK, "HDF5_USE_FILE_LOCKING=FALSE"), (errno.EROFS, "Choose another folder")]
)
def test_a_folder_that_takes_no_checkpoint_is_found_before_any_computing(runs, monkeypatch, number, remedy):
    def refuse(*arguments, **options):
        raise OSError(number, "refused")

    monkeypatch.setattr(h5py, "File", refuse)
    monkeypatch.setattr("hpcgal.nbody.fitting.driver.compute", None)
    with pytest.raises(StorageError, match=f"cannot write to run/checkpoints.*{remedy}"):
        runs["disc"]("run")


def test_signal_handlers_are_given_back_and_a_run_may_be_in_a_thread(runs):
    before = signal.getsignal(signal.SIGTERM)
    stop(runs["disc"])
    assert signal.getsignal(signal.SIGTERM) is before
    thread = threading.Thread(target=lambda: runs["disc"]("run", resume=True))
    thread.start()
    thread.join()
    assert Path("run/summary.json").exists()


def test_work_done_once_is_not_done_again():
    for work in (lambda: {"best": [1.5, 2.5]}, None):
        with claim_folder(Path("run"), "", resume=True) as claim:
            Path("run/physics.json").touch()
            Path("run/checkpoints").mkdir(exist_ok=True)
            assert Checkpoints(claim).once("point_1", ALONE, work)["best"].tolist() == [1.5, 2.5]
