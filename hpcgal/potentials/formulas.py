"""The closed forms, each written once for NumPy, the CPU's kernels and the GPU's.

Each takes x², y², z² and four constants. It returns Φ, and ∂Φ/∂x, ∂Φ/∂y and ∂Φ/∂z divided by x, y and z.
"""

from hpcgal.runtime.elementwise import Real, log, log1p, over, sqrt, where

type Constants = tuple[float, float, float, float]
type Terms = tuple[Real, Real, Real, Real]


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
    speed2, core2, per_p2, per_q2 = constants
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


ALL = plummer, hernquist, isochrone, nfw, miyamoto_nagai, logarithmic, kuzmin_kutuzov
