"""SimonLarsen's FlowCNRDB: flow from a ConvNeXt V2 U-Net, then residual dense fusion.

The layers follow the team's released model. Its training code is unreleased, so shuffling the frames after the warp,
which keeps frame 0 the geometric reference, is a guess.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn

from burstfuse.lab.networks.base import FRAMES, BurstNetwork, mosaic_flow, per_frame
from burstfuse.lab.networks.blocks.layers import (
    ChannelNorm,
    Residual,
    channel_scale,
    conv,
    depthwise,
    downsample,
    repeat,
    upsample,
    zeroed,
)
from burstfuse.lab.networks.blocks.local import Localised, local_sum, set_training_crop
from burstfuse.lab.networks.blocks.warping import warp

_DROPOUT = 0.1


class ResponseNorm(Localised):
    """Global response normalisation (Woo et al. 2023), over windows as large as the training crops."""

    def __init__(self, width: int, reach: float) -> None:
        super().__init__(reach)
        self.gain, self.bias = channel_scale(width), channel_scale(width)

    def forward(self, x: Tensor) -> Tensor:
        # Rounding in the running sums can make a sum of squares negative.
        norm = local_sum(x.float().square(), self.window).clamp_min(1e-12).sqrt()
        return x * (1 + self.gain * norm / (norm.mean(1, keepdim=True) + 1e-6)) + self.bias


def convnext(
    count: int, width: int, kernel: int, expansion: float, level: int = 0, dropout: float = _DROPOUT
) -> nn.Module:
    """Return `count` ConvNeXt V2 blocks for a map `level` halvings below the packed frames."""
    hidden = int(expansion * width)
    return repeat(
        count,
        lambda: Residual(
            depthwise(width, kernel, bias=False),
            ChannelNorm(width),
            conv(width, hidden, 1),
            nn.SiLU(),
            ResponseNorm(hidden, 0.5 / 2**level),
            zeroed(conv(hidden, width, 1)),
            nn.Dropout(dropout),
        ),
    )


class FlowUNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        widths = [32 << level for level in range(5)]
        self.stem = conv(64, 32)
        self.encoder = nn.ModuleList(convnext(2 + i, width, 7, 2.5, i) for i, width in enumerate(widths))
        self.down = nn.ModuleList(downsample(*pair) for pair in pairwise(widths))
        self.up = nn.ModuleList(upsample(2 * width, width, bias=True) for width in widths[:4])
        self.decoder = nn.ModuleList(
            nn.Sequential(conv(2 * width, width), convnext(2 + i, width, 7, 2.5, i))
            for i, width in enumerate(widths[:4])
        )
        self.head = nn.Sequential(ChannelNorm(32), nn.SiLU(), zeroed(conv(32, 2)))

    def forward(self, pair: Tensor) -> Tensor:
        return self.head(self._level(self.stem(pair), 0))

    def _level(self, x: Tensor, depth: int) -> Tensor:
        x = self.encoder[depth](x)
        if depth == len(self.down):
            return x
        return self.decoder[depth](torch.cat([self.up[depth](self._level(self.down[depth](x), depth + 1)), x], 1))


class DenseBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            nn.Sequential(conv(64 + 32 * i, 64, 1), convnext(1, 64, 7, 2), conv(64, 32, 1), nn.SiLU()) for i in range(4)
        )
        self.out = nn.Sequential(zeroed(conv(192, 64)), nn.Dropout(_DROPOUT))

    def forward(self, x: Tensor) -> Tensor:
        dense = x
        for layer in self.layers:
            dense = torch.cat([dense, layer(dense)], 1)
        return x + 0.2 * self.out(dense)


class FlowCnrdb(BurstNetwork):
    multiple = 32

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(downsample(1, 32), convnext(5, 32, 5, 2.5, dropout=0.05))
        self.alignment = FlowUNet()
        last = zeroed(conv(32, 3))
        assert last.bias is not None
        nn.init.constant_(last.bias, 0.5)
        self.fusion = nn.Sequential(
            conv(FRAMES * 33, 64, 1),
            repeat(14, DenseBlock),
            conv(64, 32),
            nn.SiLU(),
            upsample(32, 32, 3, bias=True),
            last,
        )
        set_training_crop(self, (256, 256))

    def picture(self, mosaics: Tensor) -> Tensor:
        features, flows = self._features_and_flows(mosaics)
        # The mask of ones tells the fusion where a frame had nothing to show.
        masked = torch.cat([features, torch.ones_like(features[:, :, :1])], 2)
        aligned = warp(masked.flatten(0, 1), flows.flatten(0, 1)).unflatten(0, masked.shape[:2])
        if self.training:  # Else the fusion learns to read frame 0 alone, and the alignment never trains.
            order = torch.rand(len(aligned), 3, 3).argsort() + torch.arange(0, FRAMES, 3)[:, None]
            aligned = aligned[torch.arange(len(aligned))[:, None], order.flatten(1)]
        return self.fusion(aligned.flatten(1, 2))

    def flow(self, mosaics: Tensor) -> Tensor:
        return mosaic_flow(self._features_and_flows(mosaics)[1][:, 1:])

    def _features_and_flows(self, mosaics: Tensor) -> tuple[Tensor, Tensor]:
        features = per_frame(self.stem, mosaics[:, :, None])
        return features, -per_frame(self.alignment, torch.cat([features[:, :1].expand_as(features), features], 2))
