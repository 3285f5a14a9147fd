"""Training examples, made from bursts by the product's own calibration, alignment and merge."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from burstfuse.align.motion import sample_nodes
from burstfuse.align.source import Source
from burstfuse.analysis.steps import analyse
from burstfuse.challenge.layout import stack_mosaics
from burstfuse.core.burst import Burst
from burstfuse.core.tiles import Box
from burstfuse.merge.accumulator import merge_tile
from burstfuse.refine.features import CHANNELS as RESIDUAL_CHANNELS
from burstfuse.restore import classic
from burstfuse.restore.features import CHANNELS, encode
from burstfuse.restore.network import Reads
from burstfuse.restore.roots import PAD_PX, balancing_gains
from burstfuse.runtime.arrays import Array, Floats
from burstfuse.simulate import Simulation

# Pictures are compared as log(1 + mu * value / peak): with the usual mu of HDR work, or one near a display's curve.
HDR_MU, DISPLAY_MU = 5000.0, 50.0
# The planes of a merged example's answer that have a value per pixel.
ANSWER_PIXEL_PLANES = 6
# The networks that work on cells, with the channels that they read.
CELL_CHANNELS = {"merge": CHANNELS, "residuals": RESIDUAL_CHANNELS}


class Example(NamedTuple):
    """One burst, ready to be cropped. `inputs` and `answer` are float16, (rows, columns, channels)."""

    inputs: Array
    answer: Array
    constants: Floats


def input_shape(reads: Reads, shape: tuple[int, int]) -> tuple[int, int, int, int]:
    """Return the shape of what a network reads of one burst whose frames have `shape`."""
    return (1, 9, *shape) if reads == "mosaics" else (1, CELL_CHANNELS[reads], shape[0] // 2, shape[1] // 2)


def mosaic_example(burst: Burst, answer: Array) -> Example:
    """Return the nine mosaics and the (C, H, W) planes that a challenge network maps them to."""
    inputs, answer = (planes.transpose(1, 2, 0).astype(np.float16) for planes in (stack_mosaics(burst), answer))
    return Example(inputs, answer, np.empty(0, np.float32))


def flow_example(simulation: Simulation) -> Example:
    """Return the mosaics, and as the answer the x and y from frame 0 to each other frame."""
    planes = []
    for offset in simulation.offsets_yx_px[1:]:
        # The simulator knows the way back, from each frame to the reference.
        flow, pixels = -offset, np.indices(offset.shape[1:], np.float32)
        for _ in range(2):
            flow = -np.stack([sample_nodes(plane, *(pixels + flow)) for plane in offset])
        planes.append(flow[::-1])
    return mosaic_example(simulation.burst, np.concatenate(planes))


def merged_example(burst: Burst, truth_rgb: Floats, mu: float) -> Example:
    """Merge a burst whose clean (3, H, W) camera RGB is known.

    The inputs are the features, per cell. The answer holds the demosaicked roots (12 channels), the ideal correction
    (12), the scale and the knee's root, with the scene's peak as the unit of radiance. The constants are the matrix
    from balanced camera RGB to linear sRGB (9), mu, and the error that classic restoration makes.
    """
    height, width = (side - side % 2 for side in burst.frames[0].shape)
    analysis = analyse(burst)
    sources = analysis.sources(burst)
    tile = merge_tile(sources, Box(0, 0, height, width))
    gains = balancing_gains(analysis.mean_rgb)
    features = encode(tile, gains)
    pixels, cells = (np.s_[..., edge:-edge, edge:-edge] for edge in (PAD_PX, PAD_PX // 2))
    base, knee, scale = features.base[pixels], features.roots.knee_root[pixels], features.scale[cells]

    truth = recordable(truth_rgb[:, :height, :width], sources) * gains[:, None, None]
    correction = _unshuffle(truth / (np.sqrt(truth + knee**2) + knee) - base) / scale
    peak = peak_of(truth)
    units = np.concatenate([_unshuffle(base), scale[None], cv2.resize(knee, scale.shape[::-1])[None]]) / peak**0.5
    answer = np.concatenate([units[:12], np.clip(correction, -1e3, 1e3), units[12:]])

    to_srgb = sources[0].frame.camera.colour.camera_to_srgb / gains
    restored = classic.restore(tile, gains) * gains[:, None, None]
    error = shown_error(truth, restored, to_srgb / peak, mu)
    inputs, answer = (array.transpose(1, 2, 0).astype(np.float16) for array in (features.channels[cells], answer))
    return Example(inputs, answer, np.array([*to_srgb.ravel(), mu, error], np.float32))


def recordable(truth_rgb: Floats, sources: Sequence[Source]) -> Floats:
    """Cut off what no frame could record, which is left to the highlight repair."""
    shortest = max(sources, key=lambda source: source.ceiling)
    return np.clip(truth_rgb, 0, (shortest.sensor.clip / shortest.exposure)[:, None, None])


def peak_of(truth: Floats) -> float:
    return max(float(np.percentile(truth[:, ::3, ::3], 99.8)), 1e-6)


def shown_error(truth: Floats, result: Floats, to_srgb: Array, mu: float) -> float:
    """Return the root mean square error after the mu-law, given a matrix that takes the peak to 1."""
    shown = [np.log1p(mu * np.maximum(np.tensordot(to_srgb, rgb[:, 1::3, 1::3], 1), 0)) for rgb in (truth, result)]
    return float(np.sqrt(np.mean((shown[0] - shown[1]) ** 2)) / np.log1p(mu))


def _unshuffle(planes: Floats) -> Floats:
    count, height, width = planes.shape
    return (
        planes.reshape(count, height // 2, 2, width // 2, 2)
        .transpose(0, 2, 4, 1, 3)
        .reshape(-1, height // 2, width // 2)
    )
