"""The closed forms, each written once for NumPy, the CPU's kernels and the GPU's.

Each takes x², y², z² and its constants. It returns Φ, and ∂Φ/∂x, ∂Φ/∂y and ∂Φ/∂z divided by x, y and z.
"""

from collections.abc import Callable

import numpy as np

from hpcgal.runtime.elementwise import Real, larger, log, log1p, over, sqrt, where

type Constants = tuple[float, ...]
type Terms = tuple[Real, Real, Real, Real]

NEWTON_STEPS = 8
EVEN_NODES, CROWDED_NODES = 16, 64


def _ferrers_rules() -> tuple[tuple[float, ...], ...]:
    """Gauss's nodes and weights on (0, 1); then a rule that crowds towards 1, where a fractional power is singular."""
    (even, even_weights), (s, weights) = map(np.polynomial.legendre.leggauss, (EVEN_NODES, CROWDED_NODES))
    nodes = np.r_[(even + 1) / 2, 1 - ((s + 1) / 2) ** 4]
    return tuple(nodes.tolist()), tuple(np.r_[even_weights / 2, weights * (s + 1) ** 3 / 4].tolist())


NODES, WEIGHTS = _ferrers_rules()


def plummer(x2: Real, y2: Real, z2: Real, constants: Constants) -> Terms:
    GM, b = constants[0], constants[1]
    square = x2 + y2 + z2 + b * b
    inverse = 1 / sqrt(square)
    pull = where(square == 0, 0.0, GM * inverse * inverse * inverse)
    return -GM * inverse, pull, pull, pull


def hernquist(x2: Real, y2: Real, z2: Real, constants: Constants) -> Terms:
    GM, a = constants[0], constants[1]
    r = sqrt(x2 + y2 + z2)
    depth = GM / (r + a)
    pull = over(depth, r * (r + a))
    return -depth, pull, pull, pull


def isochrone(x2: Real, y2: Real, z2: Real, constants: Constants) -> Terms:
    GM, b = constants[0], constants[1]
    a = sqrt(x2 + y2 + z2 + b * b)
    depth = GM / (a + b)
    pull = depth / (a * (a + b))
    return -depth, pull, pull, pull


def nfw(x2: Real, y2: Real, z2: Real, constants: Constants) -> Terms:
    depth, per_a = constants[0], 1 / constants[1]
    x = sqrt(x2 + y2 + z2) * per_a
    per_x, inner = over(1.0, x), 1 / (1 + x)
    shape = where(x == 0, 1.0, log1p(x) * per_x)
    # The enclosed mass over x², whose closed form loses its digits at small x.
    series = 1 / 2 - x * (2 / 3 - x * (3 / 4 - x * (4 / 5 - x * (5 / 6 - x * (6 / 7 - x * (7 / 8 - x * (8 / 9)))))))
    pull = depth * per_a * per_a * where(x < 1e-2, series, (shape - inner) * per_x) * per_x
    return -depth * shape, pull, pull, pull


def miyamoto_nagai(x2: Real, y2: Real, z2: Real, constants: Constants) -> Terms:
    GM, a, b = constants[0], constants[1], constants[2]
    height = sqrt(z2 + b * b)
    inverse = 1 / sqrt(x2 + y2 + (a + height) * (a + height))
    pull = GM * inverse * inverse * inverse
    return -GM * inverse, pull, pull, pull * (1 + a / height)


def logarithmic(x2: Real, y2: Real, z2: Real, constants: Constants) -> Terms:
    speed2, core2, per_p2, per_q2 = constants[0], constants[1], constants[2], constants[3]
    size2 = core2 + x2 + y2 * per_p2 + z2 * per_q2
    pull = over(speed2, size2)
    return speed2 / 2 * log(size2), pull, pull * per_p2, pull * per_q2


def kuzmin_kutuzov(x2: Real, y2: Real, z2: Real, constants: Constants) -> Terms:
    GM, a2, c2 = constants[0], constants[1], constants[2]
    root = sqrt(a2 * c2 + c2 * (x2 + y2) + a2 * z2)
    inverse = 1 / sqrt(x2 + y2 + z2 + a2 + c2 + 2 * root)
    pull = GM * inverse * inverse * inverse
    outward = pull * (1 + c2 / root)
    return -GM * inverse, outward, outward, pull * (1 + a2 / root)


def ferrers(x2: Real, y2: Real, z2: Real, constants: Constants) -> Terms:
    # The integral is in the docstring of `Ferrers`.
    strength, a2, b2, c2, index = constants[0], constants[1], constants[2], constants[3], constants[4]
    # 1/m²(u) is concave and nearly straight, so Newton's method climbs to λ in a few steps.
    start = larger(x2 + y2 + z2 - a2, 0.0)
    for _ in range(NEWTON_STEPS):
        per_a, per_b, per_c = 1 / (a2 + start), 1 / (b2 + start), 1 / (c2 + start)
        m2 = x2 * per_a + y2 * per_b + z2 * per_c
        start = start + over(m2 * larger(m2 - 1, 0.0), x2 * per_a * per_a + y2 * per_b * per_b + z2 * per_c * per_c)
    # With u + c² = (λ + c²) sinh²T / sinh²t, for the shortest axis c, the integrand is smooth over 0 < t < T.
    least = min(b2, c2)
    ratio2 = (a2 + start) / (least + start)
    span, total, by_x, by_y, by_z = log(sqrt(ratio2) + sqrt(ratio2 + 1)), 0.0, 0.0, 0.0, 0.0
    first = 0 if index % 1 == 0 and index <= 2 and least >= 0.01 * a2 else EVEN_NODES  # the usual bars need few
    for node in range(first, len(NODES) if first else EVEN_NODES):
        sinh = _sinh(NODES[node] * span)
        per_sinh2 = 1 / (sinh * sinh)
        shifted = (a2 + start) * per_sinh2
        per_a, per_b, per_c = 1 / (a2 - least + shifted), 1 / (b2 - least + shifted), 1 / (c2 - least + shifted)
        depth = larger(1 - (x2 * per_a + y2 * per_b + z2 * per_c), 0.0)
        term = WEIGHTS[node] * shifted * sqrt((1 + per_sinh2) * per_a * per_b * per_c) * _power(depth, index)
        total, by_x, by_y, by_z = total + term * depth, by_x + term * per_a, by_y + term * per_b, by_z + term * per_c
    scale = where(x2 + y2 + z2 >= 0, 4 * strength * span, np.nan)
    return -scale / (2 * index + 2) * total, scale * by_x, scale * by_y, scale * by_z


def _sinh(t: Real) -> Real:
    """By its series, which reaches rounding up to t = 5."""
    total, t2 = 1.0, t * t
    for k in range(30, 0, -2):
        total = 1 + total * t2 * (1 / (k * (k + 1)))
    return t * total


def _power(base: Real, exponent: float) -> Real:
    """From products, and a square root for each binary digit of the exponent's fraction, since packs have no exp."""
    found, fraction = 1.0, exponent % 1
    for _ in range(int(exponent)):
        found = found * base
    root = base
    while fraction > 0:
        root, fraction = sqrt(root), 2 * fraction
        if fraction >= 1:
            found, fraction = found * root, fraction - 1
    return found


ALL = plummer, hernquist, isochrone, nfw, miyamoto_nagai, logarithmic, kuzmin_kutuzov, ferrers
HELPERS: tuple[Callable[..., Real], ...] = _sinh, _power
