"""Poisson-Gaussian noise, measured where a frame has the least of its scene."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from burstfuse.calibrate.blocks import sample_blocks
from burstfuse.calibrate.clipping import UNSAFE_FROM
from burstfuse.calibrate.floor import Floor, before_cut
from burstfuse.core.burst import Development, Frame
from burstfuse.core.cfa import cfa_name, parse_cfa, tile_pattern
from burstfuse.runtime.arrays import Array, Floats

MID_GREY = 0.18  # The signal at which noise is compared and reported.

# The values below were tuned on simulated bursts: see benchmarks/calibration.py.
_SAMPLES = 1_200_000
# Of a block's patterns, from the least like a photograph to the most: the share that measures noise, and the share up
# to which the next ones measure texture.
_QUIET, _TELLING = 0.18, 0.8
_FLATTEST = 0.2
_BINS = 14
_NOISE_ALONE = 0.76  # The flattest blocks' texture over their noise, where there is no texture.
_USUAL_READ_ELECTRONS = 3.0
_ENVELOPE_BIAS = 1.03  # A lower envelope falls this far short of pure noise.
_SMOOTHED, _EVEN_SPREAD = 1.7, 1.7
_LEFT_TEXTURE = 0.1  # The share of the texture that may remain in the quiet band, as a standard deviation.
_CONTRADICTION = 4.0
_LEAST_READ_VARIANCE = 1e-11
# Among blocks of noise, the quartiles of the variance lie within this factor. Motion is never so even.
_EVEN_QUARTILES = 1.65
# A picture's least error: in steps between its stored values, and as a share of the signal that is as good as black.
_DEVELOPED_STEPS, _BLACK_DOUBT = 0.7, 0.15


@dataclass(frozen=True, slots=True, kw_only=True)
class NoiseModel:
    """Variance of a sample = shot * value + read_variance, in signal units unless scaled."""

    shot: float
    read_variance: float

    def __post_init__(self) -> None:
        if not (self.shot >= 0 and self.read_variance > 0):
            raise ValueError(f"need shot >= 0 and read_variance > 0, got {self}")

    def variance(self, value: Array | float) -> Array:
        return self.shot * np.maximum(value, 0) + self.read_variance

    def divided_by(self, exposure: float) -> NoiseModel:
        """Return the model of ``signal / exposure``, in those units.

        >>> NoiseModel(shot=0.5, read_variance=0.25).divided_by(2)
        NoiseModel(shot=0.25, read_variance=0.0625)
        """
        return NoiseModel(shot=self.shot / exposure, read_variance=self.read_variance / exposure**2)


class NoiseBlocks(NamedTuple):
    """What blocks of frames say about noise. Variances are those of one sample.

    Attributes:
        level: (B,), the signal whose noise `quiet` shows.
        quiet, telling: (B,), the variance in the patterns that a scene excites least, and in the next ones.
        reach: (B, 3), the signal that each colour's samples come up to.
        freedom: The number of quiet patterns.
        least: The variance of rounding to whole counts.
    """

    level: Floats
    quiet: Floats
    telling: Floats
    reach: Floats
    freedom: int
    least: float


def measure_blocks(frames: Sequence[Frame]) -> NoiseBlocks:
    """Split blocks of frames taken at one gain into patterns. Texture is alike in all colours, and noise is not."""
    first = frames[0]
    if len(first.cfa) == 3:  # Demosaicking has smoothed the colours' noise, so every second pixel of each is taken.
        blocks = sample_blocks(frames, 16, _SAMPLES // 192)[..., ::2, ::2].reshape(-1, 64)
        patterns, members = _patterns("G", 8)
    else:
        side = 8 if first.period == 2 else 12
        blocks = sample_blocks(frames, side, _SAMPLES // side**2).reshape(-1, side**2)
        patterns, members = _patterns(cfa_name(first.cfa), side)
    means = blocks @ (members / members.sum(0))
    blocks -= means @ members.T
    spread = np.sqrt(np.einsum("bs,bs->b", blocks, blocks) / len(members))[:, None]
    # Balanced, so that a change in brightness moves all colours alike.
    gains = 1 / (np.maximum(means, 0) + spread + np.float32(1e-7))
    quiet, telling = (int(share * patterns.shape[1]) for share in (_QUIET, _TELLING))
    energies = np.square((blocks * (gains @ members.T)) @ patterns[:, :telling])
    bands = slice(quiet), slice(quiet, telling)
    # Each colour's part in a band's noise.
    parts = [gains**2 * (np.square(patterns[:, band]).mean(1) @ members) for band in bands]
    variances = [energies[:, band].mean(1) / part.sum(1) for band, part in zip(bands, parts, strict=True)]
    reach = np.broadcast_to(means + 3 * spread, (len(means), 3))
    least = _LEAST_READ_VARIANCE if first.samples.dtype.kind == "f" else 1 / (12 * first.range_dn**2)
    return NoiseBlocks((parts[0] * means).sum(1) / parts[0].sum(1), variances[0], variances[1], reach, quiet, least)


@cache
def _patterns(layout: str, side: int) -> tuple[Floats, Floats]:
    """Return a block's orthonormal patterns, from the rarest in photographs to the commonest, and its colours.

    They are the eigenvectors of a model of photographs: brightness with a spectrum of about 1 / f squared, and colour
    that is fainter and smoother. Both results have a row for each sample.
    """
    colours = tile_pattern(parse_cfa(layout), side, side).ravel() if layout != "G" else np.zeros(side**2)
    y, x = np.divmod(np.arange(side**2), side)
    distance, alike = np.hypot(y[:, None] - y, x[:, None] - x), colours[:, None] == colours
    brightness, colour = (np.exp(-np.hypot(distance, softness_px) / 8) for softness_px in (0.7, 3))
    members = colours[:, None] == np.unique(colours)
    # The large term makes the colours' means the last patterns, which are left out.
    patterns = np.linalg.eigh(brightness + alike * (0.2 * colour + 1e3))[1][:, : -members.shape[1]]
    return patterns.astype(np.float32), members.astype(np.float32)


def fit_noise(blocks: NoiseBlocks, clip: Floats, floor: Floor | None) -> NoiseModel:
    """Fit one model to the blocks that stay below `clip`.

    After Ponomarenko et al. (2007): blocks are chosen by one band and measured by another. Under noise alone the two
    are independent, so choosing the flattest blocks does not bias the result.
    """
    # A block that is flat to the last count was never exposed, or has been painted over.
    usable = (blocks.reach < UNSAFE_FROM * clip).all(1) & (blocks.quiet > 1e-3 * blocks.least)
    if usable.sum() < 8:
        return NoiseModel(shot=0.0, read_variance=blocks.least)
    columns = (column[usable] for column in (blocks.level, blocks.telling, blocks.quiet))
    level, variance, doubt, texture = _flattest_by_level(*columns, freedom=blocks.freedom)
    shot, read_variance = _fit_lower_envelope(np.maximum(level, 0), variance, doubt, texture)
    if floor and (level - floor.level < 4 * np.sqrt(variance)).any():
        for _ in range(2):  # The skew of shot noise follows from the fit before.
            skew = shot**2 * level / (shot * np.maximum(level, 0) + read_variance + blocks.least) ** 1.5
            light, whole, spared = before_cut(level, variance, skew, floor)
            wider = np.hypot(doubt, 0.03 * (1 / np.maximum(spared, 0.01) ** 3 - 1))
            shot, read_variance = _fit_lower_envelope(np.maximum(light, 0), whole, wider, texture)
    return NoiseModel(shot=shot, read_variance=max(read_variance, blocks.least))


def developed_noise(model: NoiseModel, development: Development) -> NoiseModel:
    """Return `model`, raised to what development leaves even where it has smoothed all noise away.

    Stored values are about the root of the signal, so their rounding acts as shot noise. A black point, which is not
    linear and differs by colour, acts as read noise.
    """
    return NoiseModel(
        shot=max(model.shot, (_DEVELOPED_STEPS * 2 * development.step) ** 2),
        read_variance=max(model.read_variance, (_BLACK_DOUBT * development.black) ** 2),
    )


def checked_against(model: NoiseModel, level: Array, contrast: Array, variance: Array) -> NoiseModel:
    """Return `model`, corrected as far as blocks of the differences between frames contradict it.

    A difference is never cleaner than noise, so a lower variance is always believed. A higher one may be motion. It
    is believed only where it is as even as noise, as when the camera has smoothed the noise within each frame.
    """
    positive = variance > 0
    level, contrast, variance = np.maximum(level[positive], 0), contrast[positive], variance[positive]
    if len(level) < 64:
        return model
    rows, ratios = [], variance / model.variance(level)
    for members in np.array_split(np.argsort(level), min(len(level) // 32, 10)):
        by_contrast = members[np.argsort(contrast[members] / model.variance(level[members]))]
        chosen, flatter = by_contrast[: len(members) // 3], by_contrast[: 2 * len(members) // 3]
        lower, upper = np.percentile(ratios[flatter], (25, 75))
        doubt = 0.3 / len(chosen) ** 0.5 + 0.05
        rows.append((level[chosen].mean(), np.median(ratios[chosen]), doubt, upper < _EVEN_QUARTILES * lower))
    levels, found, doubts, is_even = np.array(rows, np.float64).T
    # No level is raised by more than the least that most of the even ones agree on.
    most = np.percentile(found[is_even > 0], 40) if is_even.mean() > 0.3 else 1
    if most > _SMOOTHED:  # Smoothed noise is stronger still in the wide windows that frames are compared over.
        variances = 1.5 * np.minimum(found, 1.2 * most) * model.variance(levels)
    else:
        variances, doubts = np.minimum(found, 1) * model.variance(levels), np.where(found > 1.2, 0.3, doubts)
    if np.mean((np.log(variances / model.variance(levels)) / doubts) ** 2) < _CONTRADICTION:
        return model
    # Where no block is dark, the model still has a say in the read noise.
    shot, read_variance = _fit_line(levels, variances, 1 / (doubts * variances), *(model.read_variance,) * 2)
    least = min(model.read_variance, float(variances.min())) / 4
    return NoiseModel(shot=shot, read_variance=max(read_variance, least))


def _flattest_by_level(level: Array, telling: Array, quiet: Array, *, freedom: int) -> Array:
    """Return each brightness bin's level, variance, relative uncertainty and texture."""

    def typical(members: Array) -> Array:
        """Leave out a hot pixel or a star."""
        return members[quiet[members] <= 3.5 * np.sort(quiet[members])[len(members) // 2]]

    rows = []
    # Dark bins are narrower, because that is where noise stands out from texture.
    edges = np.unique((len(level) * np.linspace(0, 1, _BINS + 1)[1:-1] ** 1.5).astype(int) // 60 * 60)
    for members in np.split(np.argsort(level), edges[(edges > 0) & (edges < len(level) - 8)]):
        by_texture, count = members[np.argsort(telling[members])], max(4, int(_FLATTEST * len(members)))
        chosen, rougher = typical(by_texture[:count]), typical(by_texture[count : 2 * len(members) // 3 + 1])
        variance = quiet[chosen].mean()
        texture = max(telling[chosen].mean() - _NOISE_ALONE * variance, 0)
        # Rougher blocks show how much of the texture leaks into the quiet band.
        leak = (quiet[rougher].mean() - variance) / (telling[rougher].mean() - telling[chosen].mean() + 1e-30)
        doubt = np.sqrt(2 / (freedom * len(chosen)) + 0.02**2 + (0.1 * texture / variance) ** 2)
        variance = max(variance - min(max(leak, 0), 0.6) * texture, 0.4 * variance)
        faint, usual = telling[by_texture[[len(members) // 20, len(members) // 3]]]
        is_smoothed = _SMOOTHED * variance < usual < _EVEN_SPREAD * faint and len(members) > 100
        rows.append((level[chosen].mean(), _ENVELOPE_BIAS * variance, doubt, texture, usual, is_smoothed))
    levels, variances, doubts, textures, usual, is_smoothed = np.array(rows, np.float64).T
    # A camera that smooths its noise empties the quiet band. What is left is too even for a scene, at most levels.
    if is_smoothed.mean() > 0.4:
        return np.stack([levels, usual, doubts, 0 * textures])[:, is_smoothed > 0]
    return np.stack([levels, variances, doubts, textures])


def _fit_lower_envelope(level: Array, variance: Array, uncertainty: Array, texture: Array) -> tuple[float, float]:
    """Return shot and read variance. Texture only ever adds, so points below the line are trusted more than above."""
    # Where no level is dark enough to tell the two apart, the read noise is taken to be a few electrons.
    darkest = np.argmin(level)
    electron = variance[darkest] / (level[darkest] + np.sqrt(variance[darkest]))
    prior = min((_USUAL_READ_ELECTRONS * electron) ** 2, variance[darkest] / 2), 0.5 * variance[darkest]
    model, trust, cleaned = variance, np.ones_like(level), variance
    for _ in range(8):
        weight = np.sqrt(trust) / (uncertainty * model)
        # Levels with more texture show how much of it is still left.
        design = np.vstack(
            [
                np.column_stack([level, level**0, texture]) * weight[:, None],
                [0, 1 / prior[1], 0],
                [0, 0, 1 / _LEFT_TEXTURE],
            ]
        )
        left = np.linalg.lstsq(design, np.append(variance * weight, [prior[0] / prior[1], 0]))[0][2]
        cleaned = np.maximum(variance - max(left, 0) * texture, 0.4 * variance)
        shot, read_variance = _fit_line(level, cleaned, weight, *prior)
        model = np.maximum(shot * level + read_variance, 0.1 * variance.min())
        excess = (cleaned / model - 1) / uncertainty
        trust = 1 / (1 + (excess / np.where(excess > 0, 1.2, 4)) ** 2)
    return shot, max(read_variance, min(shot**2, float(variance.min()) / 2))


def _fit_line(level: Array, variance: Array, weight: Array, read: float, doubt_of_read: float) -> tuple[float, float]:
    """Return the best non-negative shot and read variance, given a prior for the latter."""
    design = np.vstack([np.column_stack([level * weight, weight]), [0, 1 / doubt_of_read]])
    target = np.append(variance * weight, read / doubt_of_read)
    terms = np.linalg.lstsq(design, target)[0]
    if terms.min() < 0:
        kept = int(np.argmax(terms))
        terms = (np.arange(2) == kept) * (design[:, kept] @ target) / (design[:, kept] @ design[:, kept])
    return float(terms[0]), float(terms[1])
