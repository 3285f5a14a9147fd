"""Restormer (Zamir et al. 2022), without its stem."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from burstfuse.lab.networks.blocks.layers import ChannelNorm, Gate, Residual, conv, depthwise, repeat, upsample
from burstfuse.lab.networks.blocks.local import Localised, in_windows

WIDTH = 48


class ChannelAttention(Localised):
    """Attention between channels. It reads queries, keys and values, stacked."""

    def __init__(self, heads: int, reach: float) -> None:
        super().__init__(reach)
        self.temperature = nn.Parameter(torch.ones(heads, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        return in_windows(self._attend, x, self.window, int(x.shape[1]) // 3)

    def _attend(self, x: Tensor) -> Tensor:
        query, key, value = x.flatten(2).unflatten(1, (3, self.temperature.shape[0], -1)).unbind(1)
        scores = functional.normalize(query, dim=-1) @ functional.normalize(key, dim=-1).mT * self.temperature
        return (scores.softmax(-1) @ value).reshape(x.shape[0], -1, *x.shape[2:])


def blocks(count: int, width: int, heads: int = 1, reach: float = 0) -> nn.Sequential:
    """Return `count` transformer blocks. `reach` is as in `Localised`."""

    def branch(hidden: int, mixer: nn.Module, mixed: int) -> nn.Module:
        expand = conv(width, hidden, 1, bias=False), depthwise(hidden, bias=False)
        return Residual(ChannelNorm(width), *expand, mixer, conv(mixed, width, 1, bias=False))

    gated = int(2.66 * width)
    return repeat(
        count,
        lambda: nn.Sequential(
            branch(3 * width, ChannelAttention(heads, reach), width), branch(2 * gated, Gate(gelu=True), gated)
        ),
    )


class Restormer(nn.Module):
    """Maps (B, 48, H, W) to (B, 3, H, W), where H and W are multiples of 8."""

    def __init__(self, depths: Sequence[int], refinement: int, reach: float = 0) -> None:
        super().__init__()
        widths = [WIDTH << level for level in range(4)]
        self.encoder = nn.ModuleList(blocks(depths[i], widths[i], 2**i, reach / 2**i) for i in range(4))
        self.down = nn.ModuleList(
            nn.Sequential(conv(width, width // 2, bias=False), nn.PixelUnshuffle(2)) for width in widths[:3]
        )
        self.up = nn.ModuleList(upsample(2 * width, width, 3) for width in widths[:3])
        # The top level keeps the doubled width.
        self.decoder = nn.ModuleList([blocks(depths[0] + refinement, 2 * WIDTH, 1, reach)])
        for i in (1, 2):
            halve = conv(2 * widths[i], widths[i], 1, bias=False)
            self.decoder.append(nn.Sequential(halve, blocks(depths[i], widths[i], 2**i, reach / 2**i)))
        self.head = conv(2 * WIDTH, 3, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self._level(x, 0))

    def _level(self, x: Tensor, depth: int) -> Tensor:
        x = self.encoder[depth](x)
        if depth == len(self.down):
            return x
        x = torch.cat([self.up[depth](self._level(self.down[depth](x), depth + 1)), x], 1)
        return self.decoder[depth](x)
