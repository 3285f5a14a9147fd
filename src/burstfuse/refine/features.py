"""What the second network reads, and how its answer is applied.

Like the first, it works on cells, in square roots of balanced radiance, and in units of a local scale. Its answer is
`GROUPS` corrections of 12 channels, each by colour and site: one for whole pixels, then one for each of their quarters.

Users' checkpoints depend on these features: see `FEATURES_VERSIONS` in `burstfuse.restore.network`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from burstfuse.align.source import Source
from burstfuse.core.symmetry import Turn
from burstfuse.merge.tile import MergedTile
from burstfuse.refine.estimate import SITES, Estimate, by_site, padded
from burstfuse.refine.residuals import BLUR, BORDER, MISFIT, QUARTERS, SUMS, WEIGHT, WEIGHTS, Residuals
from burstfuse.runtime.arrays import Array, Floats
from burstfuse.runtime.filters import box_mean
from burstfuse.runtime.jit import kernel
from burstfuse.runtime.lanes import LANES, load, sqrt, store

GROUP_CHANNELS, GROUPS = 3 * SITES, 1 + QUARTERS
# The first channels are the mean residuals, and then their weights, each by quarter, colour and site.
FINE_CHANNELS = 2 * QUARTERS * GROUP_CHANNELS
# Then, by site: the estimate's fine detail (RGB), and the reference's residuals and their colours.
PIXEL_PLANES = 5
# The last 12 have one value for a cell; see `_cell_planes`.
_FIRST_CELL_PLANE = FINE_CHANNELS + SITES * PIXEL_PLANES
CHANNELS = _FIRST_CELL_PLANE + 12
NOISE_CHANNEL = _FIRST_CELL_PLANE + 6  # It is low where detail stands far above the noise.
# The same, and the answer, as `turned_order` takes them.
INPUT_LAYOUT = (
    (QUARTERS, 3, SITES),
    (QUARTERS, 3, SITES),
    (1, PIXEL_PLANES, SITES),
    (1, CHANNELS - _FIRST_CELL_PLANE, 1),
)
ANSWER_LAYOUT = (1, 3, SITES), (QUARTERS, 3, SITES)

_ANSWER_UNIT = 0.25  # Of the scale, which leaves the network's answers near 1.
_DAMPING = 0.1  # A quarter with this share of its pixel's weight has its mean residual halved.
_MOST = 8.0


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Domain:
    """root = sqrt(gain * radiance + knee) - sqrt(knee), which is straight below 0. One serves a whole burst."""

    gains: Floats
    knee_root: np.float32

    @classmethod
    def of(cls, sources: Sequence[Source], gains: Floats, mean_rgb: Floats) -> Domain:
        """Put the knee about where the merged frames' light is twice their noise, and not far below the scene."""
        shot = 1 / sum(1 / max(source.noise.shot, 1e-12) for source in sources)
        read_variance = 1 / sum(1 / source.noise.read_variance for source in sources)
        knee = 4 * shot + 2 * read_variance**0.5 + 0.003 * max(float(mean_rgb[1]), 0)
        return cls(gains=gains[:, None, None], knee_root=np.float32(knee**0.5))

    def roots(self, camera_rgb: Floats) -> Floats:
        balanced = camera_rgb * self.gains
        return balanced / (np.sqrt(np.maximum(balanced, 0) + self.knee_root**2) + self.knee_root)

    def radiance(self, roots: Floats) -> Floats:
        return _radiance(np.ascontiguousarray(roots), self.knee_root, self.gains.ravel())


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Features:
    """One padded tile, as the second network sees it.

    Attributes:
        channels: (CHANNELS, rows, columns).
        roots: (3, H, W), the estimate.
        unit: (rows, columns), what an answer of 1 adds to a root.
    """

    channels: Floats
    roots: Floats
    unit: Floats

    def enlarged(self) -> Floats:
        """Return the (3, 2H, 2W) roots that the answer for the quarters corrects."""
        out = np.empty((3, 2 * self.roots.shape[1], 2 * self.roots.shape[2]), np.float32)
        for plane, larger in zip(self.roots, out, strict=True):
            cv2.resize(plane, larger.shape[::-1], larger, interpolation=cv2.INTER_CUBIC)
        return out

    def corrected(self, answer: Floats, scale: int) -> Floats:
        """Return the (3, scale * H, scale * W) roots after the network's answer."""
        roots = self.roots.copy() if scale == 1 else self.enlarged()
        groups = answer.reshape(GROUPS, 3, SITES, *self.unit.shape)
        _correct(groups[:1] if scale == 1 else groups[1:], self.unit, scale, roots)
        return roots


def encode(tile: MergedTile, estimate: Estimate, residuals: Residuals, domain: Domain) -> Features:
    roots = domain.roots(estimate.camera_rgb)
    sites = by_site(roots)
    means = np.stack([cv2.GaussianBlur(plane, (3, 3), 0) for plane in sites.mean(1)])
    detail = sites - means[:, None]
    # From radiance to roots, for the cell as a whole.
    gain = domain.gains.mean()
    slope: Array = np.float32(gain / 2) / np.sqrt(estimate.level * gain + domain.knee_root**2)
    noise = np.sqrt(estimate.variance) * slope
    scale = np.sqrt(noise**2 + 0.25 * cv2.GaussianBlur(np.square(detail).mean((0, 1)), (5, 5), 0))
    # The same for each pixel, in units of the scale. A pixel that is too dark must not make its residuals huge.
    per_radiance = domain.gains[:, None] / (
        2 * scale * (np.maximum(sites, 0.5 * abs(means[:, None])) + domain.knee_root)
    )
    weight = residuals.cells[WEIGHT] + np.float32(1e-3) / estimate.variance

    channels = np.empty((CHANNELS, *scale.shape), np.float32)
    _fine_planes(residuals.totals, weight, per_radiance, channels)
    by_pixel_planes = channels[FINE_CHANNELS:_FIRST_CELL_PLANE].reshape(PIXEL_PLANES, SITES, *scale.shape)
    np.multiply(detail, 0.7 / scale, out=by_pixel_planes[:3])
    by_pixel_planes[3:] = _reference_planes(residuals, slope, scale, min(tile.deghost, 1))
    channels[_FIRST_CELL_PLANE:] = _cell_planes(tile, residuals, means, scale, noise, weight, estimate.variance)
    # What is clipped in every frame stays as it is, for the highlight repair.
    sound = 1 - np.minimum(2 * box_mean(cv2.dilate(padded(tile.clipped), None), 3), 1)
    return Features(channels=channels, roots=roots, unit=np.float32(_ANSWER_UNIT) * scale * sound)


def turned_order(turn: Turn, *kinds: tuple[int, int, int]) -> Array:
    """Return where each channel of turned cells comes from.

    Args:
        kinds: For each stretch of channels, its quarters (1 or 4), its planes and their sites (1 or 4).
    """
    corners, start, parts = turn.apply(np.arange(4).reshape(2, 2)).ravel(), 0, []
    for quarters, planes, sites in kinds:
        order = start + np.arange(quarters * planes * sites).reshape(quarters, planes, sites)
        parts.append(order[corners if quarters > 1 else [0]][..., corners if sites > 1 else [0]].ravel())
        start += order.size
    return np.concatenate(parts)


def mean_residuals(residuals: Residuals) -> Floats:
    """Return each pixel's (H, W) weighted mean residual, of whichever colours: the grain that restoring took out."""
    by_place = residuals.totals[BORDER:-BORDER, ..., BORDER:-BORDER].sum(1)
    rows, columns = len(by_place), by_place.shape[-1]
    pixels = by_place.reshape(rows, 2, 2, 2, 2, 2, columns).sum((2, 4))
    sums, weights = pixels.transpose(3, 0, 1, 4, 2).reshape(2, 2 * rows, 2 * columns)
    return sums / (weights + np.float32(1e-20))


def _reference_planes(residuals: Residuals, slope: Floats, scale: Floats, share: float) -> tuple[Array, Array]:
    """Return the reference's residuals and their colours, from -1 for red to 1 for blue, averaged over its layers."""
    own, layers = residuals.reference, (-1, SITES, *scale.shape)
    # The weight is 1 / variance, so this is slope / sqrt(variance * slope^2 + scale^2), and 0 where it has clipped.
    unit = np.float32(share) * slope * np.sqrt(own.weight / (slope**2 + own.weight * scale**2))
    steps = np.clip(own.residuals.reshape(layers).mean(0) * unit, -_MOST, _MOST)
    return steps, residuals.reference_colours.reshape(layers).mean(0, np.float32) - 1


def _cell_planes(
    tile: MergedTile,
    residuals: Residuals,
    means: Floats,
    scale: Floats,
    noise: Floats,
    weight: Floats,
    variance: Floats,
) -> list[Floats]:
    gained = np.log(weight * variance)
    return [
        *(np.clip((plane - box_mean(plane, 5)) / scale, -_MOST, _MOST) for plane in means),  # Medium detail.
        *(0.5 * np.log(1 + np.maximum(plane, 0) / scale) - 1 for plane in means),  # Brightness.
        3 * noise / scale - 1.5,
        np.clip(gained, -3, 3),  # How much more weight this pass found than the first.
        3 * residuals.reference.weight / weight - 1,
        3 * residuals.cells[BLUR] / weight,
        residuals.cells[MISFIT] / weight - 1,
        2 * np.clip(padded(tile.blur_px2), -0.5, 2) - 0.5,
    ]


@kernel
def _radiance(roots: Floats, knee_root: np.float32, gains: Floats) -> Floats:
    out = np.empty_like(roots)
    for colour in range(3):
        own, values, per_gain = roots[colour].ravel(), out[colour].ravel(), np.float32(1) / gains[colour]
        for i in range(len(own)):
            values[i] = own[i] * (knee_root + knee_root + max(own[i], np.float32(0))) * per_gain
    return out


@kernel
def _fine_planes(totals: Floats, weight: Floats, per_radiance: Floats, out: Floats) -> None:
    """Fill in the `FINE_CHANNELS`: each quarter's damped mean residual, and how little it was damped."""
    for row in range(len(weight)):
        for colour in range(3):
            for site in range(SITES):
                for quarter in range(QUARTERS):
                    channel = quarter * GROUP_CHANNELS + colour * SITES + site
                    i, j = 2 * (site // 2) + quarter // 2, 2 * (site % 2) + quarter % 2
                    for x in range(0, weight.shape[1], LANES):
                        own = load(totals, (BORDER + row, colour, i, j, WEIGHTS, BORDER + x))
                        share = 1 / (own + _DAMPING * load(weight, (row, x)))
                        mean = load(totals, (BORDER + row, colour, i, j, SUMS, BORDER + x)) * share
                        step = 3 * mean * load(per_radiance, (colour, site, row, x))
                        store(out, (channel, row, x), step / sqrt(1 + step * step * _MOST**-2))
                        store(out, (FINE_CHANNELS // 2 + channel, row, x), 3 * own * share - 1)


@kernel
def _correct(groups: Floats, unit: Floats, scale: int, roots: Floats) -> None:
    """Add (scale * scale, 3, SITES, rows, columns) answers to the pixels that they stand for."""
    for colour in range(3):
        for row in range(len(unit)):
            for group in range(len(groups)):
                for site in range(SITES):
                    line = roots[colour, (2 * row + site // 2) * scale + group // 2]
                    first, answers, units = site % 2 * scale + group % 2, groups[group, colour, site, row], unit[row]
                    for column in range(len(units)):
                        line[first + 2 * scale * column] += units[column] * answers[column]
