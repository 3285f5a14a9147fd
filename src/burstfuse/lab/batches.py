"""Random crops of prepared examples, flipped and transposed without breaking their layout."""

from collections.abc import Collection, Sequence
from functools import cache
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

_GPU_SHARE = 0.6  # Of its free memory, which the examples may take.


class Batch(NamedTuple):
    """The fields of `Example`, in float32, with images as (B, C, H, W)."""

    inputs: Tensor
    answer: Tensor
    constants: Tensor


class Store(NamedTuple):
    """The fields of all examples, stacked along a first axis."""

    inputs: Tensor
    answer: Tensor
    constants: Tensor


def as_store(examples: Example, reads: Reads, device: torch.device) -> Store:
    """Put cells on the GPU if they fit. Their networks are so quick that it would otherwise wait for each batch."""
    store = Store(*map(torch.from_numpy, examples))
    if reads == "mosaics" or device.type != "cuda":
        return store
    fits = sum(part.nbytes for part in store) < _GPU_SHARE * torch.cuda.mem_get_info(device)[0]
    return Store(*(part.to(device) for part in store)) if fits else store


def whole(store: Store, index: int, device: torch.device) -> Batch:
    return _as_batch(Store(*(part[index, None] for part in store)), device)


def random_batch(
    store: Store,
    reads: Reads,
    indices: Array,
    crop: tuple[int, int],
    augment: Collection[Augmentation],
    rng: np.random.Generator,
    device: torch.device,
) -> Batch:
    """Return one random crop, of `crop` pixels, of each of the examples at `indices`."""
    pixels = 1 if reads == "mosaics" else 2
    may_transpose = "transpose" in augment and max(crop) <= pixels * min(store.inputs.shape[1:3])
    turns = [it for it in TURNS if ("flip" in augment or not any(it[:2])) and (may_transpose or not it.transpose)]
    if reads == "mosaics":
        crops = _mosaic_crops(store, indices, crop, turns, rng)
    else:
        crops = _cell_crops(store, reads, indices, (crop[0] // 2, crop[1] // 2), turns, rng)
    batch = _as_batch(crops, device)
    if "mixup" in augment and rng.random() < 0.5:
        partners, share = rng.permutation(len(indices)).tolist(), rng.beta(1.2, 1.2)
        return Batch(*(part.lerp(part[partners], share) for part in batch))
    return batch


def _mosaic_crops(
    store: Store, indices: Array, crop: tuple[int, int], turns: Sequence[Turn], rng: np.random.Generator
) -> Store:
    crops = []
    for index in indices:
        turn, example = turns[int(rng.integers(len(turns)))], Example(*(part[index].numpy() for part in store))
        crops.append(_crop_mosaics(example, crop[:: 1 - 2 * turn.transpose], turn, rng))
    return Store(*(torch.from_numpy(np.ascontiguousarray(np.stack(parts))) for parts in zip(*crops, strict=True)))


def _crop_mosaics(example: Example, crop: tuple[int, ...], turn: Turn, rng: np.random.Generator) -> Example:
    """Cut `crop` and turn it, starting on whichever row and column keep it GRBG."""
    room = np.subtract(example.inputs.shape[:2], crop)
    top, left = 2 * rng.integers(np.maximum(room // 2, 1)) + turn.grbg_offset
    parts = [part[top : top + crop[0], left : left + crop[1]] for part in example[:2]]
    if parts[0].shape[:2] != crop:  # A whole frame lacks that last row or column; a mirrored one has its colours.
        missing = np.subtract(crop, parts[0].shape[:2])
        parts = [np.pad(part, ((0, missing[0]), (0, missing[1]), (0, 0)), "reflect") for part in parts]
    return Example(turn.apply(parts[0]), turn.apply(parts[1]), example.constants)


def _cell_crops(
    store: Store, reads: Reads, indices: Array, cells: tuple[int, int], turns: Sequence[Turn], rng: np.random.Generator
) -> Store:
    """Gather all crops at once, wherever the store lies.

    The second pass has little to learn from plain areas, so each of its crops is the more detailed of two.
    """
    device, (_, height, width, _) = store.inputs.device, store.inputs.shape
    chosen = np.take([TURNS.index(it) for it in turns], rng.integers(len(turns), size=len(indices)))
    sides = np.array([cells[:: 1 - 2 * it.transpose] for it in TURNS])[chosen]
    top, left = (rng.integers(room, size=(2, len(indices))) for room in ((height + 1, width + 1) - sides).T)
    starts = (indices * height + top) * width + left
    numbers, turned, first, second = torch.from_numpy(np.vstack([indices, chosen, starts])).to(device)

    offsets, *orders = _turn_tables(reads, cells, width, store.inputs.shape[3], store.answer.shape[3], device)
    inputs, answer, offsets = store.inputs.flatten(0, 2), store.answer.flatten(0, 2), offsets[turned]
    if reads == "residuals":
        noise = [inputs[:, NOISE_CHANNEL][it[:, None, None] + offsets[:, ::2, ::2]] for it in (first, second)]
        first = first.where(noise[0].mean((1, 2)) <= noise[1].mean((1, 2)), second)
    places = (first[:, None, None] + offsets).flatten()
    inputs, answer = (
        part.index_select(0, places)
        .view(*offsets.shape, -1)
        .gather(3, order[turned, None, None].expand(*offsets.shape, -1))
        for part, order in zip((inputs, answer), orders, strict=True)
    )
    return Store(inputs, answer, store.constants[numbers])


@cache
def _turn_tables(
    reads: Reads, cells: tuple[int, int], width: int, inputs: int, answer: int, device: torch.device
) -> list[Tensor]:
    """Return, by turn, where a crop's cells lie from its corner, and where its inputs' and answer's channels lie."""
    rows = []
    for turn in TURNS:
        y, x = np.indices(cells[:: 1 - 2 * turn.transpose])
        if reads == "merge":
            orders = turn.cell_order(inputs, PIXEL_PLANES), turn.cell_order(answer, ANSWER_PIXEL_PLANES)
        else:
            orders = turned_channels(turn)
        rows.append((turn.apply(y * width + x), *orders))
    return [torch.from_numpy(np.stack(table)).to(device) for table in zip(*rows, strict=True)]


def _as_batch(crops: Store, device: torch.device) -> Batch:
    inputs, answer, constants = (part.to(device).float() for part in crops)
    return Batch(inputs.permute(0, 3, 1, 2), answer.permute(0, 3, 1, 2), constants)
