"""SpyNet, the coarse-to-fine optical flow network (Ranjan and Black 2017)."""

import re
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from burstfuse.errors import InputError
from burstfuse.lab.networks.blocks.layers import conv
from burstfuse.lab.networks.blocks.warping import warp

_LEVELS = 6
_IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


class SpyNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.levels = nn.ModuleList()
        for _ in range(_LEVELS):
            layers = [layer for pair in pairwise((8, 32, 64, 32, 16, 2)) for layer in (conv(*pair, 7), nn.ReLU())]
            self.levels.append(nn.Sequential(*layers[:-1]))
        self.statistics: Tensor
        self.register_buffer("statistics", torch.tensor(_IMAGENET)[..., None, None], persistent=False)

    def forward(self, frames: Tensor) -> Tensor:
        """Return the (B, N - 1, 2, h, w) flow from the first of (B, N, 3, h, w) frames to each of the others."""
        batch, count, _, height, width = map(int, frames.shape)
        size = [-(-side // 32) * 32 for side in (height, width)]
        normalised = (frames.flatten(0, 1) - self.statistics[0]) / self.statistics[1]
        pyramid = [functional.interpolate(normalised, size, mode="bilinear")]
        while len(pyramid) < _LEVELS:
            pyramid.insert(0, functional.avg_pool2d(pyramid[0], 2))
        flow = frames.new_zeros(batch * (count - 1), 2, *pyramid[0].shape[2:], dtype=torch.float32)
        for depth, (images, level) in enumerate(zip(pyramid, self.levels, strict=True)):
            if depth:
                flow = 2 * functional.interpolate(flow, scale_factor=2, mode="bilinear", align_corners=True)
            images = images.unflatten(0, (batch, count))
            reference, others = images[:, :1].expand_as(images[:, 1:]).flatten(0, 1), images[:, 1:].flatten(0, 1)
            flow = flow + level(torch.cat([reference, warp(others, flow, "border"), flow], 1))
        x, y = functional.interpolate(flow, (height, width), mode="bilinear").unbind(1)
        return torch.stack([x * (width / size[1]), y * (height / size[0])], 1).unflatten(0, (batch, count - 1))

    def load_published(self, stored: dict[str, Tensor], source: str) -> None:
        """Load tensors that are numbered by level, coarsest first, and then by layer."""
        names = [name for name in stored if name.endswith(("weight", "bias"))]
        names.sort(key=lambda name: (list(map(int, re.findall(r"\d+", name))), name.endswith("bias")))
        try:
            self.load_state_dict(dict(zip(self.state_dict(), map(stored.get, names), strict=True)))
        except (ValueError, RuntimeError) as error:
            raise InputError(f"{source} cannot be read as SpyNet's six levels of weights; check the file.") from error
