"""What the challenge's seven networks have in common."""

import math
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from burstfuse.errors import InputError

FRAMES = 9


class BurstNetwork(nn.Module):
    """Maps (B, 9, H, W) GRBG mosaics of any even size to (B, 3, H, W), aligned with frame 0.

    Attributes:
        multiple: What the sides are padded to.
    """

    multiple: ClassVar[int]

    def forward(self, mosaics: Tensor, task: str = "picture") -> Tensor:
        """Run one of the tasks that the network's entry in the table lists.

        ``"draft"`` is a picture from a light head, ``"guided"`` a picture with a side output enlarged as three more
        channels, and ``"flow"`` is (B, 16, H, W): the x and y, in pixels, from frame 0 to each other frame.
        """
        if mosaics.ndim != 4 or mosaics.shape[1] != FRAMES or mosaics.shape[2] % 2 or mosaics.shape[3] % 2:
            raise InputError(f"This network reads (B, 9, H, W) with even H and W, not {tuple(mosaics.shape)}.")
        height, width = map(int, mosaics.shape[2:])
        return getattr(self, task)(padded(mosaics, self.multiple))[..., :height, :width]

    def picture(self, mosaics: Tensor) -> Tensor:
        raise NotImplementedError


def padded(mosaics: Tensor, multiple: int) -> Tensor:
    """Return mosaics whose sides are multiples of `multiple`. Whole cells are repeated, which keeps the pattern."""
    below, right = (-int(side) % math.lcm(multiple, 2) for side in mosaics.shape[2:])
    if not (below or right):
        return mosaics
    cells = functional.pad(functional.pixel_unshuffle(mosaics, 2), (0, right // 2, 0, below // 2), "replicate")
    return functional.pixel_shuffle(cells, 2)


def pack(mosaics: Tensor) -> Tensor:
    """Return (B, N, H, W) GRBG as (B, N, 4, H/2, W/2), ordered R, G, G, B."""
    sites = ((0, 1), (0, 0), (1, 1), (1, 0))
    return torch.stack([mosaics[..., row::2, column::2] for row, column in sites], 2)


def per_frame(layer: nn.Module, frames: Tensor) -> Tensor:
    """Apply one layer to each of (B, N, C, h, w) frames."""
    return layer(frames.flatten(0, 1)).unflatten(0, frames.shape[:2])


def mosaic_flow(flows: Tensor) -> Tensor:
    """Return (B, 8, 2, H/2, W/2) flows of packed frames as the ``"flow"`` task gives them."""
    return 2 * functional.interpolate(flows.flatten(1, 2), scale_factor=2, mode="bilinear")


class ExposureGains(nn.Module):
    """Brings each group of three frames to the exposure of group `target`, without clipping."""

    def __init__(self, target: int) -> None:
        super().__init__()
        self.target = target
        self.exposures: Tensor
        self.register_buffer("exposures", torch.tensor([1.0, 4.0, 16.0]))

    def fit(self, mosaics: Tensor) -> None:
        """Measure the ratios on (B, 9, H, W) training bursts, in blocks that no frame saturates."""
        usable = functional.max_pool2d(mosaics, 16).amax(1, keepdim=True) < 0.95
        totals = (functional.avg_pool2d(mosaics, 16) * usable).sum((0, 2, 3)).view(3, 3).sum(1)
        if (totals > 0).all():
            self.exposures.copy_(totals / totals[0])

    def forward(self, mosaics: Tensor) -> Tensor:
        gains = self.exposures[self.target] / self.exposures
        return mosaics * gains[:, None].expand(3, 3).reshape(FRAMES, 1, 1)
