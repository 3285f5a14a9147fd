"""What to show where even the shortest frame is clipped.

A colour that was measured is never changed. A clipped one is rebuilt from the measured ones, in the hue of the nearly
clipped pixels around it. Where the measured colours contradict that hue, or none is left, it tends to neutral: left
alone, equal clipping would turn magenta under white balance.
"""

from typing import NamedTuple

import cv2
import numpy as np

from burstfuse.core.tiles import GRID_PX, Box
from burstfuse.merge.tile import MergedTile
from burstfuse.runtime.arrays import Array, Floats
from burstfuse.runtime.filters import ramp
from burstfuse.runtime.jit import helper, rare_kernel
from burstfuse.runtime.parallel import parallel_map

_FULL = 255  # Shares are stored as bytes.
_LAST_COLOUR = 3  # The plane of `_Loss.shares` that says how near to clipping the least clipped colour is.
_HUE_WEIGHT = 3  # The plane of the hues that holds their weight.
_SURROUNDINGS_CELLS = 13
_HUE_TOLERANCE = 0.15  # A hue that misses the measured colours by this share is believed by half.
_FADE_PER_OCTAVE = 0.97  # Surroundings count a little less with each doubling of their distance.
# As shares of the clipping level: where samples and restored values turn from sound to full; and where a pixel starts
# to count, and counts in full, as the surroundings of a highlight.
_FULL_FROM, _FULL_AT, _NEAR_FROM, _NEAR_AT = 0.965, 0.99, 0.6, 0.95


class _Loss(NamedTuple):
    """The (4, H, W) share of red, green and blue that is lost within a box, and `_LAST_COLOUR`."""

    box: Box
    shares: Array


class Highlights:
    """Collects tile by tile what is clipped and what surrounds it, so that all tiles are rebuilt in the same hues.

    Args:
        clip: (3,), the signal at which each colour clips.
        neutral: (3,), the camera's response to white.
    """

    def __init__(self, shape: tuple[int, int], clip: Floats, neutral: Array) -> None:
        self._per_clip, self._neutral = clip[1] / clip, neutral.astype(np.float32)
        # For each square of the grid: the weighted sum of white-balanced hues, and its weight.
        self._hues = np.zeros((-(-shape[0] // GRID_PX), -(-shape[1] // GRID_PX), 4), np.float32)
        self._losses: list[_Loss] = []

    def note(self, tile: MergedTile, camera_rgb: Floats, shading: Floats | None, core: Box, box: Box) -> None:
        """Take note of the `core` of a tile that was restored to `camera_rgb` within `box`, before any shading."""
        if tile.clipped.max() < 0.02:
            return
        size, inner = (box.width, box.height), core.within(box)
        clipped, ceiling = cv2.resize(cv2.dilate(tile.clipped, None), size), cv2.resize(tile.ceiling, size)
        near = cv2.dilate(tile.clipped, np.ones((_SURROUNDINGS_CELLS,) * 2, np.uint8))
        shares = np.zeros((4, box.height, box.width), np.uint8)
        _find_losses(camera_rgb, tile.sums, tile.weights, clipped, ceiling, self._per_clip, shares)
        # Demosaicking spoils the hue next to a clipped sample.
        spoilt = cv2.dilate(shares[:3].max(0), None)
        balanced = camera_rgb / self._neutral[:, None, None] * (1 if shading is None else shading)
        hues = np.zeros((-(-box.height // GRID_PX), -(-box.width // GRID_PX), 4), np.float32)
        _sum_hues(camera_rgb, balanced, near, spoilt, ceiling, self._per_clip, hues)
        self._hues[core.grid_slices] = hues[inner.grid_slices]
        if spoilt[inner.slices].any():
            self._losses.append(_Loss(core, shares[:, *inner.slices].copy()))

    def rebuild(self, camera_rgb: Floats) -> None:
        """Rebuild the clipped colours of the whole (3, H, W) image in place."""
        if not self._losses:
            return
        hues = _spread(self._hues)

        def rebuild_box(loss: _Loss) -> None:
            box = loss.box
            left, top = ((start + 0.5) / GRID_PX - 0.5 for start in (box.left, box.top))
            to_grid = np.array([[1 / GRID_PX, 0, left], [0, 1 / GRID_PX, top]])
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            own = cv2.warpAffine(hues, to_grid, (box.width, box.height), None, flags, cv2.BORDER_REPLICATE)
            _rebuild(camera_rgb, box.top, box.left, loss.shares, own, self._neutral)

        parallel_map(rebuild_box, self._losses)


def _spread(sums: Floats) -> Floats:
    """Fill a grid of weighted sums from ever wider means (Gortler et al. 1996). Weights come out from 0 to 1."""
    sums = cv2.blur(sums, (3, 3))
    wider = 0.0
    if max(sums.shape[:2]) > 2:
        wider = _FADE_PER_OCTAVE * cv2.pyrUp(_spread(3 * cv2.pyrDown(sums)), dstsize=sums.shape[1::-1])
    return (sums + wider) / (sums[..., _HUE_WEIGHT:] + 1)


@rare_kernel
def _find_losses(
    rgb: Floats, sums: Floats, weights: Floats, clipped: Floats, ceiling: Floats, per_clip: Floats, shares: Array
) -> None:
    """A colour is lost where nearly all its samples nearby are full, or some are and so is its restored value."""
    _, height, width = rgb.shape
    for y in range(height):
        for x in range(width):
            if clipped[y, x] <= 0:
                continue
            least = np.float32(1)
            for colour in range(3):
                full = ceiling[y, x] / per_clip[colour]
                fill, lost = rgb[colour, y, x] / full, np.float32(0)
                if fill > _NEAR_FROM:
                    filled = total = np.float32(1e-12)
                    for i in range(max(y - 1, 0), min(y + 2, height)):
                        for j in range(max(x - 1, 0), min(x + 2, width)):
                            weight = weights[colour, i, j]
                            filled += weight * ramp(sums[colour, i, j] / (weight * full + 1e-20), _FULL_FROM, _FULL_AT)
                            total += weight
                    share = filled / total if total > 1e-9 else ramp(fill, 0.9, 1)
                    lost = max(ramp(share, 0.5, 0.9), ramp(share, 0.05, 0.25) * ramp(fill, _FULL_FROM, _FULL_AT))
                shares[colour, y, x] = np.uint8(_FULL * lost * min(2 * clipped[y, x], 1))
                least = min(least, max(fill, lost))
            shares[_LAST_COLOUR, y, x] = np.uint8(_FULL * ramp(least, 0.7, 1))


@rare_kernel
def _sum_hues(
    rgb: Floats, balanced: Floats, near: Floats, spoilt: Array, ceiling: Floats, per_clip: Floats, hues: Floats
) -> None:
    """Sum the hues of sound pixels near clipped ones, weighted by how close they come to clipping themselves."""
    for y in range(rgb.shape[1]):
        for x in range(rgb.shape[2]):
            if near[y // 2, x // 2] > 0.02 and spoilt[y, x] < _FULL // 2:
                fill = max(rgb[0, y, x] * per_clip[0], rgb[1, y, x] * per_clip[1], rgb[2, y, x] * per_clip[2])
                weight = ramp(fill / ceiling[y, x], _NEAR_FROM, _NEAR_AT) ** 2
                brightness = abs(balanced[0, y, x]) + abs(balanced[1, y, x]) + abs(balanced[2, y, x]) + 1e-12
                for colour in range(3):
                    hues[y // GRID_PX, x // GRID_PX, colour] += weight * balanced[colour, y, x] / brightness
                hues[y // GRID_PX, x // GRID_PX, _HUE_WEIGHT] += weight


@helper
def _raised(value: float, lost: float, target: float) -> float:
    return value + lost * max(target - value, 0)


@rare_kernel
def _rebuild(rgb: Floats, top: int, left: int, shares: Array, hues: Floats, neutral: Floats) -> None:
    """Raise each lost colour towards a blend of the surroundings' hue and grey, at the measured colours' brightness."""
    seen, lost, hue = np.empty(3), np.empty(3), np.empty(3)
    for y in range(shares.shape[1]):
        for x in range(shares.shape[2]):
            if not (shares[0, y, x] or shares[1, y, x] or shares[2, y, x]):
                continue
            # The brightness at which the surroundings' hue best matches the measured colours.
            light = of_hue = measured = 1e-9
            for colour in range(3):
                seen[colour] = rgb[colour, top + y, left + x] / neutral[colour]
                lost[colour], hue[colour] = shares[colour, y, x] / _FULL, max(hues[y, x, colour], 0)
                kept = 1.001 - lost[colour]
                light, of_hue, measured = light + kept * seen[colour], of_hue + kept * hue[colour], measured + kept
            # It is wrong by as much as it misses a measured colour, or falls short of a clipped one.
            error, furthest, brightest = 0.0, 0.0, max(seen[0], seen[1], seen[2], 1e-9)
            for colour in range(3):
                hue[colour] *= light / of_hue
                miss = (hue[colour] - seen[colour]) / max(hue[colour], seen[colour], 0.1 * brightest)
                error += ((1 - lost[colour]) * max(miss, 0) + min(miss, 0)) ** 2
                furthest = max(furthest, miss)
            last = shares[_LAST_COLOUR, y, x] / _FULL
            # A colour that is nearly black says little of how bright the others are.
            firm = ramp(light / measured / brightest, 0.03, 0.15) * ramp(hues[y, x, _HUE_WEIGHT], 0, 0.5)
            # One measured colour cannot confirm a hue, which is then not followed far: a white lamp before a blue sky.
            unconfirmed = (1 - ramp(measured, 1, 2)) * ramp(furthest, 0.3, 0.65)
            trust = firm * (1 - unconfirmed) * (1 - last) / (1 + (error / _HUE_TOLERANCE**2) ** 2)
            grey = light / measured + last * (brightest - light / measured)
            for colour in range(3):
                target = grey + trust * (min(hue[colour], 8 * seen[colour]) - grey)
                seen[colour] = _raised(seen[colour], lost[colour], target)
            seen[1] = _raised(seen[1], lost[1], min(seen[0], seen[2]))  # Never magenta.
            for colour in range(3):
                if lost[colour]:
                    rgb[colour, top + y, left + x] = seen[colour] * neutral[colour]
