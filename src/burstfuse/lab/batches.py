"""Random crops of prepared examples, flipped and transposed without breaking their layout."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from burstfuse.arrays import Array
from burstfuse.lab.examples import ANSWER_PIXEL_PLANES, Example
from burstfuse.restore.features import PIXEL_PLANES
from burstfuse.restore.network import Reads
from burstfuse.symmetry import TURNS, Turn


class Batch(NamedTuple):
    """The fields of `Example`, in float32, with images as (B, C, H, W)."""

    inputs: Tensor
    answer: Tensor
    constants: Tensor


def whole(store: Example, index: int, device: torch.device) -> Batch:
    return _stack([Example(*(part[index] for part in store))], device)


def random_batch(
    store: Example, reads: Reads, indices: Array, crop: int, rng: np.random.Generator, device: torch.device
) -> Batch:
    """Return one random crop, `crop` pixels a side, of each of the examples at `indices`."""
    cut = crop_cells if reads == "merge" else crop_mosaics
    examples = (Example(*(part[index] for part in store)) for index in indices)
    return _stack([cut(example, crop, TURNS[rng.integers(8)], rng) for example in examples], device)


def crop_mosaics(example: Example, crop: int, turn: Turn, rng: np.random.Generator) -> Example:
    top, left = 2 * rng.integers(np.subtract(example.inputs.shape[:2], crop) // 2) + turn.grbg_offset
    inputs, answer = (turn.apply(part[top : top + crop, left : left + crop]) for part in example[:2])
    return Example(inputs, answer, example.constants)


def crop_cells(example: Example, crop: int, turn: Turn, rng: np.random.Generator) -> Example:
    top, left = rng.integers(np.subtract(example.inputs.shape[:2], crop // 2 - 1))
    window = np.s_[top : top + crop // 2, left : left + crop // 2]
    inputs = turn.apply_to_cells(example.inputs[window], PIXEL_PLANES)
    return Example(inputs, turn.apply_to_cells(example.answer[window], ANSWER_PIXEL_PLANES), example.constants)


def _stack(examples: list[Example], device: torch.device) -> Batch:
    arrays = (np.ascontiguousarray(np.stack(parts)) for parts in zip(*examples, strict=True))
    inputs, answer, constants = (torch.from_numpy(array).to(device).float() for array in arrays)
    return Batch(inputs.permute(0, 3, 1, 2), answer.permute(0, 3, 1, 2), constants)
