"""Poisson-Gaussian noise, measured on the flattest blocks of the frames."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from burstfuse.arrays import Array, Floats
from burstfuse.burst import Frame
from burstfuse.calibrate.blocks import block_grid, block_signals

_SIDE = 8
_BLOCKS = 6000
_FLATTEST = 0.12
_TEXTURE_COST = 3.0
_CONTRADICTION = 4.0
_LEAST_READ_VARIANCE = 1e-11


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

    def divided_by(self, exposure: float) -> "NoiseModel":
        """Return the model of ``signal / exposure``, in those units.

        >>> NoiseModel(shot=0.5, read_variance=0.25).divided_by(2)
        NoiseModel(shot=0.25, read_variance=0.0625)
        """
        return NoiseModel(shot=self.shot / exposure, read_variance=self.read_variance / exposure**2)


def estimate_noise(frames: Sequence[Frame], clip: Floats, *, cut_at_black: bool) -> NoiseModel:
    """Fit one model to frames taken at one gain.

    After Ponomarenko et al. (2007): blocks are chosen by their low DCT frequencies and measured by their high ones.
    Under noise alone the two are independent, so choosing the flattest blocks does not bias the result.
    """
    blocks = np.concatenate([_site_blocks(frame, _BLOCKS // len(frames)) for frame in frames])
    level = blocks.mean(1)
    low, high = _band_energies(blocks)
    usable = (level + 3 * np.sqrt(high) < 0.97 * clip.min()) & (high > 0)
    if cut_at_black:
        clear = usable & ((blocks <= 0).sum(1) <= 3)
        usable = clear if clear.sum() >= 64 else usable
    # Rounding to whole counts is the least noise that an integer frame can have.
    least = _LEAST_READ_VARIANCE if frames[0].samples.dtype.kind == "f" else 1 / (12 * frames[0].range_dn ** 2)
    if usable.sum() < 8:
        return NoiseModel(shot=0.0, read_variance=least)
    shot, read_variance = _fit_lower_envelope(*_flattest_by_level(level[usable], low[usable], high[usable]))
    return NoiseModel(shot=shot, read_variance=max(read_variance, least))


def checked_against(model: NoiseModel, level: Array, contrast: Array, variance: Array) -> NoiseModel:
    """Return `model`, corrected as far as blocks of the differences between frames contradict it."""
    positive = variance > 0
    level, contrast, variance = np.maximum(level[positive], 0), contrast[positive], variance[positive]
    if len(level) < 64:
        return model
    rows = []
    for members in np.array_split(np.argsort(level), min(len(level) // 32, 10)):
        chosen = members[np.argsort(contrast[members] / model.variance(level[members]))[: len(members) // 3]]
        at = level[chosen].mean()
        ratio = np.median(variance[chosen] / model.variance(level[chosen]))
        # Blur and misalignment leave about this share of the texture in a difference.
        texture = np.median(contrast[chosen] / variance[chosen])
        rows.append((at, ratio * model.variance(at), np.hypot(0.3 / len(chosen) ** 0.5 + 0.05, 0.004 * texture)))
    levels, variances, doubts = np.array(rows, np.float64).T
    # A difference is never cleaner than noise, so one below the model is believed however textured it is.
    doubts = np.where(variances < model.variance(levels), np.minimum(doubts, 0.1), doubts)
    if np.mean((np.log(variances / model.variance(levels)) / doubts) ** 2) < _CONTRADICTION:
        return model
    # Where no block is dark, the model still has a say in the read noise.
    levels, variances = np.append(levels, 0), np.append(variances, model.read_variance)
    weight = 1 / (np.append(doubts, 1) * variances)
    terms = _least_squares(np.vander(levels, 3, increasing=True) * weight[:, None], variances * weight, textured=False)
    least = min(model.read_variance, float(variances.min())) / 4
    return NoiseModel(shot=float(terms[1]), read_variance=max(float(terms[0]), least))


def _site_blocks(frame: Frame, most: int) -> Floats:
    """Return (B, 64) blocks, each of samples from one colour."""
    stride = frame.period if frame.period == 2 else 3  # X-Trans repeats its greens every three pixels.
    side = _SIDE * stride
    blocks = block_signals(frame, block_grid(frame, side, most), side)
    sites = [site for site in np.ndindex(len(frame.cfa), stride, stride) if stride == 2 or frame.cfa[site] == 1]
    return np.concatenate([blocks[:, layer, y::stride, x::stride].reshape(-1, _SIDE**2) for layer, y, x in sites])


def _band_energies(blocks: Floats) -> tuple[Array, Array]:
    index = np.arange(_SIDE)
    dct = np.cos(np.pi * index[:, None] * (index + 0.5) / _SIDE)
    dct /= np.linalg.norm(dct, axis=1, keepdims=True)
    energy = (blocks @ np.kron(dct, dct).T.astype(np.float32)) ** 2
    order = np.add.outer(index, index).ravel()
    return energy[:, (order > 1) & (order < 8)].mean(1), energy[:, order >= 8].mean(1)


def _flattest_by_level(level: Array, low: Array, high: Array) -> tuple[Array, Array, Array]:
    """Return each brightness bin's level, variance and relative uncertainty."""
    rows = []
    # Dark bins are narrower, because that is where noise stands out from texture.
    edges = np.unique((len(level) * np.linspace(0, 1, 49)[1:-1] ** 1.7).astype(int) // 40 * 40)
    edges = edges[(edges > 0) & (edges < len(level) - 8)]
    for members in np.split(np.argsort(level), edges):
        chosen = members[np.argsort(low[members])[: max(4, int(_FLATTEST * len(members)))]]
        chosen = chosen[high[chosen] < 2.5 * np.median(high[chosen])]  # Not a hot pixel or a star.
        variance = high[chosen].mean()
        # Pure noise gives the flattest blocks a ratio near 0.68; more than that is texture, some of it in `high`.
        texture = max(low[chosen].mean() / variance - 0.7, 0)
        rows.append((level[chosen].mean(), variance, np.sqrt(0.07 / len(chosen) + 0.02**2 + (0.6 * texture) ** 2)))
    levels, variances, uncertainties = np.array(rows, np.float64).T
    return np.maximum(levels, 0), variances, uncertainties


def _fit_lower_envelope(level: Array, variance: Array, uncertainty: Array) -> tuple[float, float]:
    """Fit read variance + shot * level + texture * level squared, and return the first two.

    Texture only ever adds variance, so points below the curve are trusted more than points above it.
    """
    design = np.vander(level, 3, increasing=True)
    model, trust = variance, np.ones_like(level)
    for _ in range(8):
        weight = np.sqrt(trust) / (uncertainty * model)
        terms = _least_squares(design * weight[:, None], variance * weight)
        model = np.maximum(design @ terms, 0.1 * variance.min())
        excess = (variance / model - 1) / uncertainty
        trust = 1 / (1 + (excess / np.where(excess > 0, 1.5, 4)) ** 2)
    read_variance, shot = terms[:2].tolist()
    # Where no block is dark enough to show the read noise, assume half an electron.
    return shot, max(read_variance, min(shot**2 / 4, float(variance.min())))


def _least_squares(design: Array, target: Array, *, textured: bool = True) -> Array:
    """Return the best non-negative terms. The texture term has to earn its place, because it blurs the other two."""
    best, best_cost = np.zeros(3), np.inf
    for used in ([0], [1], [0, 1], [0, 1, 2])[: 3 + textured]:
        terms = np.zeros(3)
        terms[used] = np.linalg.lstsq(design[:, used], target)[0]
        cost = np.sum((design @ terms - target) ** 2) + _TEXTURE_COST * (2 in used)
        if (terms >= 0).all() and cost < best_cost:
            best, best_cost = terms, cost
    return best
