"""The loops that runs spend their time in, on a device and on the CPU. As a script, it asserts that they agree."""

from pathlib import Path

import numpy as np

from hpcgal import m2m, nbody
from hpcgal.app.info import TOLERANCE, difference
from hpcgal.app.job import Job
from hpcgal.app.progress import Reporter
from hpcgal.m2m.fitting.weights import WeightEvolution
from hpcgal.m2m.model.observables.constraints import Constraints
from hpcgal.m2m.model.plan import Plan
from hpcgal.m2m.probe import probe_observables
from hpcgal.nbody.fitting.simulation import Simulation
from hpcgal.nbody.probe import COUNT, probe_particles
from hpcgal.runtime.devices import CPU, choose_device
from hpcgal.runtime.ranks import Ranks


def weight_changes(device):
    settings = m2m.Settings.of({"particles": {"count": COUNT}, "weights": {"epsilon": 0.1}})
    observables = {name: probe_observables()[name] for name in ("rings", "fields")}
    constraints, xv = Constraints(observables, device, Ranks(), COUNT), device.put(probe_particles())
    plan = Plan(0, np.outer([20, 40], [1, 0, 0]), np.full(2, 0.1), np.ones((2, len(constraints.informative))))
    evolution = WeightEvolution(settings, plan, constraints, Ranks(), device, 4e10)
    evolution.replace(np.ones((2, COUNT)))
    for number in range(3):
        evolution.update(xv, number)
    return np.array([evolution.shares(model) * COUNT - 1 for model in range(2)])


def disc_motion(device):
    mesh = {"plane_cells": 16, "height_cells": 16, "plane_cell": 0.3, "height_cell": 0.15}
    settings = nbody.Settings.of({"particles": {"count": 100}, "mesh": mesh})
    # Setting up takes 270,000 threads, which is too many for the simulator.
    simulation = Simulation(settings, Job(Ranks(), CPU, Reporter(speaks=False), Path()))
    start = simulation.xv.copy()
    simulation.device = simulation.gravity.device = device
    simulation.step()
    return device.get(simulation.xv) - start


if __name__ == "__main__":
    numpys_own = getattr(np, "row_stack", None)
    simulator = choose_device("gpu", Ranks())
    for loop in (weight_changes, disc_motion):
        error = difference(loop(simulator), loop(CPU))
        assert error < TOLERANCE, (loop.__name__, error)
    assert getattr(np, "row_stack", None) is numpys_own, "the user's NumPy was left patched"
