"""The organisers' baseline: a U-Net over the nine mosaics, with no alignment."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from burstfuse.lab.networks.base import FRAMES, BurstNetwork
from burstfuse.lab.networks.blocks.layers import conv

_WIDTHS = (64, 128, 256, 512)


def _unit(inputs: int, width: int) -> nn.Module:
    return nn.Sequential(conv(inputs, width), nn.ReLU(True), conv(width, width), nn.ReLU(True), nn.Dropout2d(0.15))


class UNet(BurstNetwork):
    multiple = 8

    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.ModuleList(_unit(*pair) for pair in pairwise((FRAMES, *_WIDTHS)))
        self.up = nn.ModuleList(nn.ConvTranspose2d(2 * width, width, 2, stride=2) for width in _WIDTHS[2::-1])
        self.decoder = nn.ModuleList(_unit(2 * width, width) for width in _WIDTHS[2::-1])
        self.head = conv(_WIDTHS[0], 3, 1)

    def picture(self, mosaics: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for unit in self.encoder:
            skips.append(unit(functional.max_pool2d(skips[-1], 2) if skips else mosaics))
        x = skips.pop()
        for up, unit in zip(self.up, self.decoder, strict=True):
            x = unit(torch.cat([up(x), skips.pop()], 1))
        return self.head(x)
