"""Test-time local conversion, TLC (Chu et al. 2022): statistics over windows like the training crops."""

from collections.abc import Callable
from itertools import product

import torch
from torch import Tensor, nn
from torch.nn import functional

Window = tuple[int, int] | None


class Localised(nn.Module):
    """A layer whose whole-image statistics can be made local.

    Attributes:
        reach: The window's side per pixel of the training crop's, at this layer's resolution. 0 keeps it global.
    """

    def __init__(self, reach: float) -> None:
        super().__init__()
        self.reach = reach
        self.window: Window = None


def set_training_crop(network: nn.Module, crop: tuple[int, int]) -> None:
    for layer in network.modules():
        if isinstance(layer, Localised) and layer.reach:
            layer.window = max(1, round(layer.reach * crop[0])), max(1, round(layer.reach * crop[1]))


def _fitted(x: Tensor, window: Window) -> Window:
    """Return the window cut to the map, or None where it covers the map."""
    height, width = map(int, x.shape[-2:])
    if window is None or (window[0] >= height and window[1] >= width):
        return None
    return min(window[0], height), min(window[1], width)


def local_sum(x: Tensor, window: Window) -> Tensor:
    """Return a sliding sum, replicated at the borders, or the (B, C, 1, 1) total where the window covers the map."""
    if (fitted := _fitted(x, window)) is None:
        return x.sum((2, 3), keepdim=True)
    rows, columns = fitted
    running = functional.pad(x.cumsum(2), (0, 0, 1, 0))
    running = functional.pad((running[:, :, rows:] - running[:, :, :-rows]).cumsum(3), (1, 0))
    sums = running[..., columns:] - running[..., :-columns]
    return functional.pad(sums, ((columns - 1) // 2, columns // 2, (rows - 1) // 2, rows // 2), "replicate")


def in_windows(function: Callable[[Tensor], Tensor], x: Tensor, window: Window, channels: int) -> Tensor:
    """Apply `function`, which returns `channels`, to the fewest evenly spaced windows, and average their overlaps."""
    if (fitted := _fitted(x, window)) is None:
        return function(x)
    spans = []
    for length, side in zip(map(int, x.shape[-2:]), fitted, strict=True):
        count = -(-length // side)
        starts = (index * (length - side) // max(count - 1, 1) for index in range(count))
        spans.append([slice(start, start + side) for start in starts])
    total, visits = torch.zeros_like(x[:, :channels]), torch.zeros_like(x[:1, :1])
    for rows, columns in product(*spans):
        total[..., rows, columns] += function(x[..., rows, columns])
        visits[..., rows, columns] += 1
    return total / visits
