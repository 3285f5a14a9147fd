"""A first look at each frame, before alignment: how bright, how clipped and how detailed it is."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from burstfuse.calibrate.blocks import block_grid, block_signals, colour_moments
from burstfuse.calibrate.clipping import UNSAFE_FROM
from burstfuse.calibrate.sensor import Sensor
from burstfuse.core.burst import Frame
from burstfuse.core.cfa import tile_pattern
from burstfuse.runtime.arrays import Array, Floats
from burstfuse.runtime.jit import kernel

_SIDE = 6
_BLOCKS = 16000
_TRUSTED_PRIOR_EV = 0.4
_BLACK, _MOST_LIT_SHARE = "it is black", 0.01
_GARBAGE_ROUGHNESS = 0.04  # A third of the squared step between the roots of random counts.


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Survey:
    """One frame's statistics.

    Attributes:
        levels: The green signal of blocks all over the frame, sorted.
        well_exposed: Which of those are clear of both noise and clipping.
        mean_rgb: (3,), the mean signal of each colour.
        clipped: The share of samples that are saturated.
        detail: Gradient energy; it ranks the sharpness of frames of equal exposure.
        damaged: The share of the rows that hold garbage or nothing.
        blank: Why the frame shows nothing, if it does not.
    """

    levels: Floats
    well_exposed: Array
    mean_rgb: Floats
    clipped: float
    detail: float
    damaged: float
    blank: str | None
    stated_exposure: float | None


def survey_frame(frame: Frame, sensor: Sensor) -> Survey:
    corners = block_grid(frame, _SIDE, _BLOCKS)
    blocks = block_signals(frame, corners, _SIDE)
    means, step = colour_moments(frame, blocks).means, 2 if frame.period == 2 else 3  # Greens repeat by that.
    ceilings = np.ascontiguousarray(tile_pattern(0.995 * sensor.clip[frame.cfa], _SIDE, _SIDE), np.float32)
    roughness, detail, clipped = _texture(blocks, ceilings, step)
    levels, read_noise, clip = np.sort(means[:, 1]), sensor.noise.read_variance**0.5, sensor.clip[1]
    is_white, is_black = levels[len(levels) // 500] > UNSAFE_FROM * clip, levels[-1] <= 1.2 * read_noise
    darkest = max(1.5 * read_noise, frame.development.black if frame.development else 0)
    return Survey(
        levels=levels,
        well_exposed=(levels > darkest) & (levels < 0.7 * clip),
        blank="it is clipped all over" if is_white else _BLACK if is_black else None,
        stated_exposure=frame.stated_exposure,
        mean_rgb=means.mean(0),
        clipped=clipped,
        detail=detail,
        damaged=_damaged_share(roughness, means[:, 1], corners),
    )


@kernel
def _texture(blocks: Floats, ceilings: Floats, step: int) -> tuple[Floats, float, float]:
    """Return each block's mean squared gradient across, in roots; and the `Survey`'s `detail` and `clipped`."""
    count, layers = blocks.shape[:2]
    samples, limits, roots = blocks.reshape(count, -1), ceilings.ravel(), np.empty(blocks.shape[1:], np.float32)
    roughness, flat_roots = np.empty(count, np.float32), roots.ravel()
    level, products, clipped = 0.0, 0.0, 0
    for block in range(count):
        sums = squares = shared = np.float32(0)
        for i in range(len(limits)):
            flat_roots[i] = np.sqrt(max(samples[block, i], np.float32(0)) + np.float32(0.01))
            sums, clipped = sums + flat_roots[i], clipped + (samples[block, i] >= limits[i])
        for layer in range(layers):
            for i in range(_SIDE - step):
                across = down = np.float32(0)
                for line in range(_SIDE):
                    before, above = across, down
                    across = roots[layer, line, i + step] - roots[layer, line, i]
                    down = roots[layer, i + step, line] - roots[layer, i, line]
                    # Gradients of neighbouring lines share the scene but not the noise, so their product sees only it.
                    squares, shared = squares + across * across, shared + across * before + down * above
        roughness[block], level, products = (
            squares / (layers * _SIDE * (_SIDE - step)),
            level + float(sums),
            products + float(shared),
        )
    detail = products / (count * layers * (_SIDE - 1) * (_SIDE - step)) / (level / blocks.size) ** 2
    return roughness, detail, clipped / blocks.size


def _damaged_share(roughness: Floats, levels: Floats, corners_yx: Array) -> float:
    """Return the share of the rows of blocks that are garbage or blank from end to end, as a bad copy leaves them."""
    rows = np.count_nonzero(corners_yx[:, 1] == 0)
    kinds = roughness > _GARBAGE_ROUGHNESS, (roughness == 0) & (levels <= 0)
    return float(np.mean([kind.reshape(rows, -1).mean(1) > 0.9 for kind in kinds]) * len(kinds))


def is_stack_of_darks(surveys: Sequence[Survey]) -> bool:
    """Tell whether some frames are black, and none shows more than a few hot pixels do."""
    is_lit = any(it.well_exposed.mean() > _MOST_LIT_SHARE or it.clipped > _MOST_LIT_SHARE for it in surveys)
    black = [it.blank == _BLACK for it in surveys]
    return len(surveys) > 1 and not is_lit and np.mean(black).item() >= 0.5


def rough_ratio(survey: Survey, other: Survey) -> float:
    """Return `survey`'s exposure over `other`'s, to about 10%, by matching quantiles. No alignment is needed."""
    ours, theirs = survey.stated_exposure, other.stated_exposure
    stated = ours / theirs if ours and theirs else None
    usable = survey.well_exposed & other.well_exposed
    # The few blocks on the rim of a clipped moon are no reason to doubt the camera.
    if usable.sum() < max(2, len(usable) // (40 if stated else 200)):
        return stated or max(float(survey.levels.mean()), 1e-6) / max(float(other.levels.mean()), 1e-6)
    measured = float(np.median(survey.levels[usable] / other.levels[usable]))
    # In a mostly clipped frame, even the darkest blocks are partly clipped.
    doubt_ev = _TRUSTED_PRIOR_EV * (3 if max(survey.clipped, other.clipped) > 0.5 else 1)
    return stated if stated and abs(np.log2(measured / stated)) < doubt_ev else measured


def rough_exposures(surveys: Sequence[Survey]) -> Array:
    """Return every frame's exposure on a common scale, chained from the darkest frame to the brightest."""
    order = np.argsort([survey.levels.mean() for survey in surveys])
    steps = [rough_ratio(surveys[bright], surveys[dark]) for dark, bright in pairwise(order)]
    exposures = np.empty(len(surveys))
    exposures[order] = np.cumprod([1, *steps])
    return exposures
