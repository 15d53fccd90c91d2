"""The energy at points of a trial torus, and its derivatives by the torus's terms and by the actions."""

from __future__ import annotations

import math

import numpy as np

from hpcgal.actions.tori.chart import TWO, chart_at, momenta, root, spheroid_at
from hpcgal.actions.tori.table import look_up
from hpcgal.runtime.devices import Array
from hpcgal.runtime.kernels import Map
from hpcgal.runtime.single import HALF, ONE, ZERO

# The rows of `out`.
ENERGY, BY_ACTIONS, MOMENTA, RADIUS, HEIGHT, ROWS = 0, slice(1, 4), slice(4, 6), 6, 7, 8


@Map
def find_energy(
    i: int,
    nodes: Array,
    basis: Array,
    terms: Array,
    sizes: Array,
    given: Array,
    cells: Array,
    out: Array,
    by_term: Array,
) -> None:
    """`nodes` are x, sin α, y and cos β. `given` is J_r, J_z, L_z and Δ². The energy is NaN where the map folds.

    `basis` holds each term's function and its derivatives by x and y. `by_term` may have no columns.
    """
    x, sin_alpha, y, cos_beta = nodes[0, i], nodes[1, i], nodes[2, i], nodes[3, i]
    L_z, focal2 = given[2], given[3]
    chart = chart_at(terms, sizes, np.uint64(0), x, y)
    s, major, cos, sin, size2 = spheroid_at(chart.s, chart.tau, focal2)
    p_s, p_tau = momenta(chart, TWO * given[0] * sin_alpha, TWO * given[1] * cos_beta)

    turn, per_size2 = ONE + cos, ONE / size2  # dψ/dτ
    s_dot, tau_dot = major * major * p_s * per_size2, p_tau * per_size2 / (turn * turn)
    x_dot = (chart.tau_y * s_dot - chart.s_y * tau_dot) / chart.det
    y_dot = (chart.s_x * tau_dot - chart.tau_x * s_dot) / chart.det
    kinetic, R, r = HALF * (p_s * s_dot + p_tau * tau_dot), s * cos, root(s * s + focal2 * sin * sin)
    spin, mu = L_z / (R * R), major * sin / r
    Phi, by_log, by_mu = look_up(r, mu, cells)

    radial_term = (by_log - mu * by_mu) / (r * r)
    by_s = s * ((p_s * p_s - TWO * kinetic) * per_size2 + radial_term + by_mu * sin / (major * r)) - L_z * spin / s
    by_psi = focal2 * cos * sin * (TWO * kinetic * per_size2 + radial_term) + by_mu * major * cos / r
    by_tau = turn * (by_psi + L_z * spin * sin / cos) + p_tau * tau_dot * sin

    is_regular = chart.det > ZERO and s > ZERO and cos > ZERO and chart.tau > ZERO
    out[0, i] = kinetic + HALF * L_z * spin + Phi if is_regular else type(s)(math.nan)
    out[1, i], out[2, i], out[3, i] = TWO * sin_alpha * x_dot, TWO * cos_beta * y_dot, spin
    out[4, i], out[5, i], out[6, i], out[7, i] = p_s, p_tau, R, major * sin
    for term in range(basis.shape[2]):
        drift = x_dot * basis[i, 1, term] + y_dot * basis[i, 2, term]
        is_tau = term & 1
        by_term[i, term] = (by_tau if is_tau else by_s) * basis[i, 0, term] - (p_tau if is_tau else p_s) * drift
