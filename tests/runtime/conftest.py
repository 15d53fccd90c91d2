from collections import defaultdict

import numba
import pytest

from hpcgal.runtime.devices import CPU
from hpcgal.runtime.kernels import Launcher
from tests.runtime.stand_in import STAND_IN, WORK, unwrapped


@pytest.fixture
def launches(monkeypatch):
    """Makes the stand-in the GPU, with the CPU's loops as its kernels. Holds each kernel's argument types."""
    seen, launch = defaultdict(set), Launcher._launch

    def launch_on_cpu(launcher, device, count, *args):
        if device is STAND_IN:
            args = unwrapped(args)
            seen[launcher.name].add(numba.typeof((count, *args)))
            WORK["launches"] += 1
        launch(launcher, CPU, count, *args)

    monkeypatch.setattr(Launcher, "_launch", launch_on_cpu)
    monkeypatch.setattr("hpcgal.app.job.choose_device", lambda name, ranks: STAND_IN if name == "gpu" else CPU)
    return seen
