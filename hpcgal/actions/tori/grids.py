"""Points on a torus, and the Chebyshev terms at them. By symmetry, 0 < α < π and 0 < β < π cover the whole."""

from __future__ import annotations

from functools import cached_property, lru_cache

import numpy as np
from numpy.polynomial.chebyshev import chebder, chebvander


def _chebyshev(x: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    values = chebvander(x, count - 1)
    return values, values[:, :-1] @ chebder(np.eye(count))


class Grid:
    """For series of `radial` × `vertical` terms. Points run fastest in α, and terms fastest in x."""

    def __init__(self, radial: int, vertical: int, alphas: int, betas: int) -> None:
        self.sizes, self.shape, self.count = np.array([[radial, vertical]], np.int32), (betas, alphas), alphas * betas
        self.alpha, self.beta = ((np.arange(count) + 0.5) * np.pi / count for count in (alphas, betas))
        alpha, beta = (angle.ravel() for angle in np.meshgrid(self.alpha, self.beta))
        self.nodes = np.array([-np.cos(alpha), np.sin(alpha), np.sin(beta), np.cos(beta)])
        self.in_x, self.by_x = _chebyshev(-np.cos(self.alpha), radial)
        self.in_w, self.by_w = _chebyshev(-np.cos(2 * self.beta), vertical)

    @cached_property
    def basis(self) -> np.ndarray:
        """Shape (points, 3, terms): each term and its derivatives by x and y. Terms of s and τ alternate."""
        y = self.nodes[2, :, None]
        value, by_x = np.kron(self.in_w, self.in_x), np.kron(self.in_w, self.by_x)
        by_y = 4 * y * np.kron(self.by_w, self.in_x)
        of_s, of_tau = np.stack([value, by_x, by_y], 1), np.stack([y * value, y * by_x, value + y * by_y], 1)
        return np.stack([of_s, of_tau], -1).reshape(self.count, 3, -1)

    @cached_property
    def angle_basis(self) -> tuple[np.ndarray, np.ndarray]:
        """Two of shape (3, 2, ...): the factors in β and α of an angle's terms, and of their derivatives by α and β."""
        sin, cos = np.sin(self.alpha)[:, None], np.cos(self.alpha)[:, None]
        sin2, cos2 = np.sin(2 * self.beta)[:, None], np.cos(2 * self.beta)[:, None]
        in_alpha, in_beta = np.array([sin * self.in_x, self.in_x]), np.array([self.in_w, sin2 * self.in_w])
        by_alpha = np.array([cos * self.in_x + sin**2 * self.by_x, sin * self.by_x])
        by_beta = np.array([2 * sin2 * self.by_w, 2 * cos2 * self.in_w + 2 * sin2**2 * self.by_w])
        return np.array([in_beta, in_beta, by_beta]), np.array([in_alpha, by_alpha, in_alpha]).swapaxes(-1, -2)

    @cached_property
    def angle_projection(self) -> tuple[np.ndarray, np.ndarray]:
        """The matrices that, from left and right, turn an angle's periodic part into its terms."""
        left, right = self.angle_basis
        return np.linalg.pinv(left[0]), np.linalg.pinv(right[0])

    @cached_property
    def harmonics(self) -> tuple[np.ndarray, np.ndarray]:
        """Orthonormal transforms in β and α, with a row for each harmonic of 2β (two, but for the first) and of α."""
        row = np.arange(len(self.beta))[:, None]
        in_beta = np.cos(2 * ((row + 1) // 2) * self.beta - row % 2 * np.pi / 2)
        in_alpha = np.cos(np.arange(len(self.alpha))[:, None] * self.alpha)
        left, right = (rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in (in_beta, in_alpha))
        return left, right


@lru_cache(maxsize=48)
def fitting_grid(radial: int, vertical: int, has_top: bool = False) -> Grid:
    """An odd count in β puts points on the orbit's top, which stops a fit from pushing that through the axis."""
    return Grid(radial, vertical, radial + radial // 4 + 2, 2 * (vertical + vertical // 4 + 1) + has_top)


@lru_cache(maxsize=256)
def checking_grid(radial: int, vertical: int) -> Grid:
    """Finer, so that it shows the error between the fitted points, and the harmonics that are missing."""
    return Grid(radial, vertical, 2 * radial + 3, 4 * vertical + 2)


def substitution(count: int, scale: float, shift: float) -> np.ndarray:
    """The matrix that turns the Chebyshev terms of f(x) into those of f(scale x + shift)."""
    times_x = (np.eye(count, k=1) + np.eye(count, k=-1)) / 2
    times_x[1, 0] = 1
    argument = scale * times_x + shift * np.eye(count)
    columns = [np.eye(count)[0], argument[:, 0]]
    while len(columns) < count:
        columns.append(2 * argument @ columns[-1] - columns[-2])
    return np.transpose(columns)
