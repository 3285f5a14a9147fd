"""E_Group's SFHformer (Jiang et al. 2024): local convolutions beside Fourier mixing, with no alignment.

The layers follow the team's released model.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from burstfuse.lab.networks.base import FRAMES, BurstNetwork
from burstfuse.lab.networks.blocks.layers import (
    Residual,
    channel_scale,
    conv,
    depthwise,
    downsample,
    repeat,
    squeeze_excite,
    upsample,
)

_CANDIDATES = 4


class Split(nn.ModuleList):
    """Gives each layer an equal share of the channels, and concatenates their results."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([layer(part) for layer, part in zip(self, x.chunk(len(self), 1), strict=True)], 1)


class FourierUnit(nn.Module):
    """Mixes channels at each frequency, by a blend of four candidates that depends on the spectrum."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.prepare = nn.Sequential(nn.BatchNorm2d(2 * width), Residual(depthwise(2 * width)))
        self.blend = nn.Sequential(conv(2 * width, _CANDIDATES, 1), nn.Softmax(1))
        self.candidates = conv(2 * width, 2 * width * _CANDIDATES, 1, groups=_CANDIDATES)

    def forward(self, x: Tensor) -> Tensor:
        spectrum = torch.view_as_real(torch.fft.rfft2(x.float(), norm="ortho"))
        parts = self.prepare(spectrum.permute(0, 1, 4, 2, 3).flatten(1, 2))
        mixed = (self.candidates(parts).unflatten(1, (_CANDIDATES, -1)) * self.blend(parts)[:, :, None]).sum(1)
        real, imaginary = functional.gelu(mixed).float().unflatten(1, (-1, 2)).unbind(2)
        return torch.fft.irfft2(torch.complex(real, imaginary), x.shape[2:], norm="ortho")


def local_global_mixer(width: int) -> nn.Module:
    """LGPM."""
    local = Split(depthwise(width // 2, dilation=dilation) for dilation in (1, 2))
    spectral = nn.Sequential(
        conv(width, 2 * width, 1), nn.GELU(), Residual(FourierUnit(2 * width)), conv(2 * width, width, 1), nn.GELU()
    )
    return nn.Sequential(
        conv(width, 2 * width, 1),
        Split([local, spectral]),
        nn.GELU(),
        squeeze_excite(2 * width, width),
        conv(2 * width, width, 1),
    )


def multi_kernel_feed_forward(width: int) -> nn.Module:
    """MCFN."""
    kernels = Split([nn.Identity(), *(depthwise(width // 2, kernel) for kernel in (3, 5, 7))])
    return nn.Sequential(conv(width, 2 * width, 1), kernels, nn.GELU(), conv(2 * width, width, 1))


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.mixer = nn.Sequential(nn.BatchNorm2d(width), local_global_mixer(width))
        self.feed_forward = nn.Sequential(nn.BatchNorm2d(width), multi_kernel_feed_forward(width))
        self.beta, self.gamma = channel_scale(width), channel_scale(width)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.beta * self.mixer(x)
        return x + self.gamma * self.feed_forward(x)


def _stage(entry: nn.Module, width: int, count: int) -> nn.Module:
    return nn.Sequential(entry, repeat(count, lambda: Block(width)))


class SfhFormer(BurstNetwork):
    multiple = 4

    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.ModuleList(
            [_stage(conv(FRAMES, 32), 32, 6), _stage(downsample(32, 64), 64, 6), _stage(downsample(64, 128), 128, 10)]
        )
        self.up = nn.ModuleList(upsample(2 * width, width) for width in (64, 32))
        self.decoder = nn.ModuleList(_stage(conv(2 * width, width, 1), width, 10) for width in (64, 32))
        self.head, self.direct = conv(32, 3), conv(FRAMES, 3, 1)

    def picture(self, mosaics: Tensor) -> Tensor:
        skips = [mosaics]
        for stage in self.encoder:
            skips.append(stage(skips[-1]))
        x = skips.pop()
        for up, stage in zip(self.up, self.decoder, strict=True):
            x = stage(torch.cat([up(x), skips.pop()], 1))
        return self.head(x) + self.direct(mosaics)
