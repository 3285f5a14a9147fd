"""Random crops of prepared examples, flipped and transposed without breaking their layout."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from burstfuse.core.symmetry import TURNS, Turn
from burstfuse.lab.examples import ANSWER_PIXEL_PLANES, Example
from burstfuse.lab.recipe import Augmentation
from burstfuse.lab.residual_examples import turned_channels
from burstfuse.refine.features import NOISE_CHANNEL
from burstfuse.restore.features import PIXEL_PLANES
from burstfuse.restore.network import Reads
from burstfuse.runtime.arrays import Array


class Batch(NamedTuple):
    """The fields of `Example`, in float32, with images as (B, C, H, W)."""

    inputs: Tensor
    answer: Tensor
    constants: Tensor


def whole(store: Example, index: int, device: torch.device) -> Batch:
    return _stack([Example(*(part[index] for part in store))], device)


def random_batch(
    store: Example,
    reads: Reads,
    indices: Array,
    crop: tuple[int, int],
    augment: Collection[Augmentation],
    rng: np.random.Generator,
    device: torch.device,
) -> Batch:
    """Return one random crop, of `crop` pixels, of each of the examples at `indices`."""
    cut = {"merge": crop_cells, "residuals": crop_residuals, "mosaics": crop_mosaics}[reads]
    pixels = 1 if reads == "mosaics" else 2
    may_transpose = "transpose" in augment and max(crop) <= pixels * min(store.inputs.shape[1:3])
    turns = [it for it in TURNS if ("flip" in augment or not any(it[:2])) and (may_transpose or not it.transpose)]
    crops = []
    for index in indices:
        turn = turns[rng.integers(len(turns))]
        crops.append(cut(Example(*(part[index] for part in store)), crop[:: 1 - 2 * turn.transpose], turn, rng))
    batch = _stack(crops, device)
    if "mixup" in augment and rng.random() < 0.5:
        partners, share = rng.permutation(len(indices)).tolist(), rng.beta(1.2, 1.2)
        return Batch(*(part.lerp(part[partners], share) for part in batch))
    return batch


def crop_mosaics(example: Example, crop: tuple[int, ...], turn: Turn, rng: np.random.Generator) -> Example:
    """Cut `crop` and turn it, starting on whichever row and column keep it GRBG."""
    room = np.subtract(example.inputs.shape[:2], crop)
    top, left = 2 * rng.integers(np.maximum(room // 2, 1)) + turn.grbg_offset
    parts = [part[top : top + crop[0], left : left + crop[1]] for part in example[:2]]
    if parts[0].shape[:2] != crop:  # A whole frame lacks that last row or column; a mirrored one has its colours.
        missing = np.subtract(crop, parts[0].shape[:2])
        parts = [np.pad(part, ((0, missing[0]), (0, missing[1]), (0, 0)), "reflect") for part in parts]
    return Example(turn.apply(parts[0]), turn.apply(parts[1]), example.constants)


def crop_cells(example: Example, crop: tuple[int, ...], turn: Turn, rng: np.random.Generator) -> Example:
    window = _random_cells(example, crop, rng)
    inputs = turn.apply_to_cells(example.inputs[window], PIXEL_PLANES)
    return Example(inputs, turn.apply_to_cells(example.answer[window], ANSWER_PIXEL_PLANES), example.constants)


def crop_residuals(example: Example, crop: tuple[int, ...], turn: Turn, rng: np.random.Generator) -> Example:
    """Take the more detailed of two random crops, since the second pass has little to learn from plain areas."""
    windows = [_random_cells(example, crop, rng) for _ in range(2)]
    window = min(windows, key=lambda it: float(example.inputs[it][::2, ::2, NOISE_CHANNEL].mean()))
    inputs, answer = (
        turn.apply(part[window]).take(order, 2) for part, order in zip(example[:2], turned_channels(turn), strict=True)
    )
    return Example(inputs, answer, example.constants)


def _random_cells(example: Example, crop: tuple[int, ...], rng: np.random.Generator) -> tuple[slice, slice]:
    rows, columns = crop[0] // 2, crop[1] // 2
    top, left = rng.integers(np.subtract(example.inputs.shape[:2], (rows - 1, columns - 1)))
    return slice(top, top + rows), slice(left, left + columns)


def _stack(examples: list[Example], device: torch.device) -> Batch:
    arrays = (np.ascontiguousarray(np.stack(parts)) for parts in zip(*examples, strict=True))
    inputs, answer, constants = (torch.from_numpy(array).to(device).float() for array in arrays)
    return Batch(inputs.permute(0, 3, 1, 2), answer.permute(0, 3, 1, 2), constants)
