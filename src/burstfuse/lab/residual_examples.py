"""Training examples for the second pass, made by the product's own first pass with the shipped network."""

import numpy as np

from burstfuse.analysis.steps import analyse
from burstfuse.core.burst import Burst
from burstfuse.core.symmetry import Turn
from burstfuse.core.tiles import Box
from burstfuse.lab.examples import Example, peak_of, recordable, shown_error
from burstfuse.merge.accumulator import merge_tile
from burstfuse.refine.estimate import by_site
from burstfuse.refine.features import ANSWER_LAYOUT, INPUT_LAYOUT, Domain, turned_order
from burstfuse.refine.second_pass import examine
from burstfuse.restore import learned
from burstfuse.restore.models import load_model
from burstfuse.restore.roots import balancing_gains
from burstfuse.runtime.arrays import Array, Floats

_UNKNOWN = 1e6  # As the unit of an error, this takes it out of the loss.
_MOST_ANSWER = 1e3


def residual_example(burst: Burst, truth_rgb: Floats, fine_rgb: Floats | None, mu: float) -> Example:
    """Examine a burst whose clean (3, H, W) camera RGB is known, and perhaps that at twice the size.

    The inputs are the features. The answer holds the estimate's roots (60 channels, as the network's answer has them),
    the ideal answer (60), its unit and the knee's root, with the scene's peak as the unit of radiance. The constants
    are the matrix from balanced camera RGB to linear sRGB (9), mu, and the first pass's error at both sizes.
    """
    height, width = (side - side % 2 for side in burst.frames[0].shape)
    analysis = analyse(burst)
    sources, gains = analysis.sources(burst), balancing_gains(analysis.mean_rgb)
    tile, domain = merge_tile(sources, Box(0, 0, height, width)), Domain.of(sources, gains, analysis.mean_rgb)
    features, _ = examine(sources, tile, learned.restore(tile, gains, load_model()), domain)
    cells = np.s_[..., : height // 2, : width // 2]

    bases = features.roots[:, :height, :width], features.enlarged()[:, : 2 * height, : 2 * width]
    truth = recordable(truth_rgb[:, :height, :width], sources)
    fine = (
        domain.radiance(bases[1]) if fine_rgb is None else recordable(fine_rgb[:, : 2 * height, : 2 * width], sources)
    )
    peak, to_srgb = peak_of(truth * domain.gains), sources[0].frame.camera.colour.camera_to_srgb
    error = shown_error(truth, domain.radiance(bases[0]), to_srgb / peak, mu)
    fine_error = _UNKNOWN if fine_rgb is None else shown_error(fine, domain.radiance(bases[1]), to_srgb / peak, mu)

    base, unit = _grouped(*bases), features.unit[cells]
    ideal = (_grouped(domain.roots(truth), domain.roots(fine)) - base) / (unit + np.float32(1e-12))
    units = np.stack([unit, np.full_like(unit, domain.knee_root)])
    answer = np.concatenate([base / peak**0.5, np.clip(ideal, -_MOST_ANSWER, _MOST_ANSWER), units / peak**0.5])
    inputs, answer = (array.astype(np.float16).transpose(1, 2, 0) for array in (features.channels[cells], answer))
    return Example(inputs, answer, np.array([*(to_srgb / gains).ravel(), mu, error, fine_error], np.float32))


def turned_channels(turn: Turn) -> tuple[Array, Array]:
    """Return where each channel of a turned example's inputs and answer comes from."""
    return turned_order(turn, *INPUT_LAYOUT), turned_order(turn, *ANSWER_LAYOUT, *ANSWER_LAYOUT, (1, 2, 1))


def _grouped(pixels: Floats, fine: Floats) -> Floats:
    """Lay out an image and its double as the network's answer is."""
    groups = [pixels, *by_site(fine).swapaxes(0, 1)]
    return np.concatenate([planes for group in groups for planes in by_site(group)])
