"""The motion of the whole frame: a homography, in the eight-term form that is linear in its parameters."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import numpy as np

from burstfuse.align.patches import HESSIAN, PULL
from burstfuse.align.pyramid import PATCH, Level
from burstfuse.runtime.arrays import Array, Floats

# Each term's (y, x) flow as coefficients of 1, y, x, yy, yx, xx; coordinates are in half-diagonals from the centre.
_TERMS = np.zeros((8, 2, 6))
for _term, _parts in enumerate(
    [
        [(0, 0, 1)],  # shift down
        [(1, 0, 1)],  # shift right
        [(0, 2, 1), (1, 1, -1)],  # turn
        [(0, 1, 1), (1, 2, 1)],  # zoom
        [(0, 1, 1), (1, 2, -1)],  # stretch
        [(0, 2, 1), (1, 1, 1)],  # shear
        [(0, 3, 1), (1, 4, 1)],  # tilt
        [(0, 4, 1), (1, 5, 1)],  # pan
    ]
):
    for _axis, _power, _sign in _parts:
        _TERMS[_term, _axis, _power] = _sign
_Y_POWER, _X_POWER = np.array([0, 1, 0, 2, 1, 0]), np.array([0, 0, 1, 0, 1, 2])
# The same by term, axis, power of y and power of x.
_BY_POWER = np.zeros((8, 2, 3, 3))
_BY_POWER[..., _Y_POWER, _X_POWER] = _TERMS
# What a hand-held camera does, in half-diagonals.
_PRIOR_SPREAD = np.array([0.1, 0.1, 0.03, 0.01, 0.005, 0.005, 0.005, 0.005])
# Chi-squared with eight degrees of freedom passes this about once in 100,000 times.
_SIGNIFICANT = 38.0


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class CameraMotion:
    """A Gaussian belief about the eight terms, each in sensor pixels."""

    terms: Array
    precision: Array
    shape: tuple[int, int]

    @classmethod
    def from_rigid(cls, shape: tuple[int, int], shift_y: float, shift_x: float, turn: float) -> CameraMotion:
        radius = np.hypot(*shape) / 2
        terms = np.array([shift_y, shift_x, np.sin(turn) * radius, (np.cos(turn) - 1) * radius, 0, 0, 0, 0])
        return cls(terms=terms, precision=np.diag((_PRIOR_SPREAD * radius) ** -2), shape=shape)

    def flow(self, level: Level) -> Floats:
        """Return the (2, rows, columns) flow at a level's nodes."""
        rows, columns = _powers(self.shape, level.nodes, level.scale)
        grid = (self.terms @ _BY_POWER.reshape(8, -1)).reshape(2, 3, 3)
        return (rows[:, :3] @ grid).astype(np.float32) @ columns[:, :3].T.astype(np.float32)

    def updated(self, prior: CameraMotion, level: Level, normal: Floats) -> CameraMotion:
        """Return `prior` combined with evidence that was measured at this motion."""
        rows, columns = _powers(self.shape, level.nodes, level.scale)
        moments = rows.T @ normal @ columns
        hessian, pull = _TO_HESSIAN @ moments[HESSIAN].ravel(), _BY_POWER.reshape(8, -1) @ moments[PULL, :3, :3].ravel()
        precision = prior.precision + hessian
        step = np.linalg.lstsq(precision, pull + prior.precision @ (prior.terms - self.terms))[0]
        return CameraMotion(terms=self.terms + step, precision=precision, shape=self.shape)

    def as_prior(self) -> CameraMotion:
        """Return this belief loosened for the next level, which sees the same pixels again and sees them better."""
        loose = CameraMotion.from_rigid(self.shape, 0, 0, 0).precision
        return CameraMotion(terms=self.terms, precision=loose + 0.2 * self.precision, shape=self.shape)

    @property
    def is_significant(self) -> bool:
        return bool(self.terms @ self.precision @ self.terms > _SIGNIFICANT)


@lru_cache(32)
def _powers(shape: tuple[int, int], nodes: tuple[int, int], scale: int) -> list[Array]:
    """Return the powers up to the fourth of the nodes' y, and of their x."""
    axes = ((np.arange(count) + 0.5) * PATCH * scale - side / 2 for count, side in zip(nodes, shape, strict=True))
    return [np.vander(axis / (np.hypot(*shape) / 2), 5, increasing=True) for axis in axes]


def _hessian_of_moments() -> Array:
    """Return (8, 8, 75): what each moment of the nodes' Hessians adds to that of the terms."""
    shares, parts = np.zeros((8, 8, 3, 5, 5)), np.argwhere(_BY_POWER).tolist()
    for (first, axis, y, x), (second, other, i, j) in product(parts, repeat=2):
        shares[first, second, axis + other, y + i, x + j] += (
            _BY_POWER[first, axis, y, x] * _BY_POWER[second, other, i, j]
        )
    return shares.reshape(8, 8, -1)


_TO_HESSIAN = _hessian_of_moments()
