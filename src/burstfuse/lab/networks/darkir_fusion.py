"""CidautAI's DarkIR-Fusion: flow-and-mask alignment within each exposure, then DarkIR (Feijoo et al. 2025).

No challenge code was released. The alignment block is a guess that meets both published figures.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from burstfuse.lab.networks.base import FRAMES, BurstNetwork
from burstfuse.lab.networks.blocks.layers import (
    Attend,
    ChannelNorm,
    Gate,
    channel_scale,
    conv,
    depthwise,
    downsample,
    leaky,
    repeat,
    upsample,
)
from burstfuse.lab.networks.blocks.warping import warp

_EPSILON = 1e-6


class TrioAlignment(nn.Module):
    """Aligns the second and third frame of each exposure with the first."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(conv(2, 32), nn.ReLU(True), conv(32, 64), nn.ReLU(True), conv(64, 3))

    def forward(self, mosaics: Tensor) -> Tensor:
        frames = list(mosaics.chunk(FRAMES, 1))
        for index in (1, 2, 4, 5, 7, 8):
            first = frames[index - index % 3]
            answer = self.layers(torch.cat([first, frames[index]], 1))
            frames[index] = first + answer[:, 2:].sigmoid() * (warp(frames[index], answer[:, :2]) - first)
        return torch.cat(frames, 1)


def _gated_output(width: int) -> list[nn.Module]:
    return [Gate(), Attend(conv(width, width, 1)), conv(width, width, 1)]


class EncoderBlock(nn.Module):
    """Spatial attention, then a gain that is computed on the spectrum's magnitude."""

    def __init__(self, width: int) -> None:
        super().__init__()
        expand = depthwise(width), conv(width, 2 * width, 1), depthwise(2 * width)
        self.spatial = nn.Sequential(ChannelNorm(width, _EPSILON), *expand, *_gated_output(width))
        self.norm = ChannelNorm(width, _EPSILON)
        self.magnitude = nn.Sequential(conv(width, 2 * width, 1), leaky(), conv(2 * width, width, 1))
        self.beta, self.gamma = channel_scale(width), channel_scale(width)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.beta * self.spatial(x)
        with torch.autocast(x.device.type, enabled=False):  # A spectrum overflows float16.
            real, imaginary = torch.view_as_real(torch.fft.rfft2(self.norm(x.float()))).unbind(-1)
            # Scaling both parts keeps the phase, and has a gradient at zero, which an angle lacks.
            magnitude = (real.square() + imaginary.square() + _EPSILON).sqrt()
            scale = self.magnitude(magnitude) / magnitude
            gain = torch.fft.irfft2(torch.complex(real * scale, imaginary * scale), x.shape[2:])
        return x + self.gamma * x * gain


class DecoderBlock(nn.Module):
    """Dilated spatial attention, then a gated feed-forward."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.expand = nn.Sequential(
            ChannelNorm(width, _EPSILON), conv(width, 2 * width, 1), conv(2 * width, 2 * width, groups=width)
        )
        self.dilated = nn.ModuleList(depthwise(2 * width, dilation=dilation) for dilation in (1, 4, 9))
        self.reduce = nn.Sequential(*_gated_output(width))
        self.feed_forward = nn.Sequential(
            ChannelNorm(width, _EPSILON), conv(width, 2 * width, 1), Gate(), conv(width, width, 1)
        )
        self.beta, self.gamma = channel_scale(width), channel_scale(width)

    def forward(self, x: Tensor) -> Tensor:
        expanded = self.expand(x)
        x = x + self.beta * self.reduce(sum(layer(expanded) for layer in self.dilated))
        return x + self.gamma * self.feed_forward(x)


def _blocks(kind: type[nn.Module], count: int, width: int) -> nn.Module:
    return repeat(count, lambda: kind(width))


class DarkIrFusion(BurstNetwork):
    multiple = 8

    def __init__(self) -> None:
        super().__init__()
        self.alignment = TrioAlignment()
        self.stem = conv(FRAMES, 32)
        self.encoder = nn.ModuleList(_blocks(EncoderBlock, 1 + level, 32 << level) for level in range(3))
        self.down = nn.ModuleList(downsample(width, 2 * width) for width in (32, 64, 128))
        self.middle_encoder, self.middle_decoder = _blocks(EncoderBlock, 2, 256), _blocks(DecoderBlock, 2, 256)
        self.side = conv(256, 3)
        self.up = nn.ModuleList(upsample(2 * width, width) for width in (128, 64, 32))
        self.decoder = nn.ModuleList(_blocks(DecoderBlock, *pair) for pair in ((3, 128), (1, 64), (1, 32)))
        self.residual, self.head = conv(32, FRAMES), conv(FRAMES, 3)

    def picture(self, mosaics: Tensor) -> Tensor:
        return self._picture_and_latent(mosaics)[0]

    def guided(self, mosaics: Tensor) -> Tensor:
        picture, latent = self._picture_and_latent(mosaics)
        return torch.cat([picture, functional.interpolate(self.side(latent), scale_factor=8)], 1)

    def _picture_and_latent(self, mosaics: Tensor) -> tuple[Tensor, Tensor]:
        aligned = self.alignment(mosaics)
        x, skips = self.stem(aligned), []
        for blocks, down in zip(self.encoder, self.down, strict=True):
            skips.append(blocks(x))
            x = down(skips[-1])
        latent = self.middle_encoder(x)
        x = self.middle_decoder(latent) + latent
        for up, blocks in zip(self.up, self.decoder, strict=True):
            x = blocks(up(x) + skips.pop())
        return self.head(self.residual(x) + aligned), latent
