"""X-L's network: RCAB encoder, pyramid deformable alignment, permuted self-attention, and RCAB decoder.

No code was released. That order is the report's; all sizes are guesses that fit the published ones.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from burstfuse.lab.networks.base import FRAMES, BurstNetwork, per_frame
from burstfuse.lab.networks.blocks.layers import (
    ChannelNorm,
    Residual,
    conv,
    depthwise,
    leaky,
    repeat,
    squeeze_excite,
    zeroed,
)
from burstfuse.lab.networks.blocks.warping import GUIDANCE, DeformableConv, offsets_and_masks

_FEATURES, _WIDTH = 32, 64
_WINDOW, _HEADS = 16, 4


def _rcabs(width: int) -> nn.Module:
    """Return five residual channel-attention blocks (Zhang et al. 2018)."""
    return repeat(
        5, lambda: Residual(conv(width, width), nn.ReLU(True), conv(width, width), squeeze_excite(width, width // 16))
    )


def _reduce(*, then: int = 0) -> nn.Module:
    """Return a convolution that merges two feature maps, and `then` plain ones."""
    widths = [2 * _FEATURES] + [_FEATURES] * then
    return nn.Sequential(*(layer for inputs in widths for layer in (conv(inputs, _FEATURES), leaky())))


def _enlarged(x: Tensor) -> Tensor:
    return functional.interpolate(x, scale_factor=2, mode="bilinear")


class GuidedDeform(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.guidance, self.deform = zeroed(conv(_FEATURES, GUIDANCE)), DeformableConv(_FEATURES)

    def forward(self, x: Tensor, guide: Tensor) -> Tensor:
        return self.deform(x, *offsets_and_masks(self.guidance(guide)))


class PyramidAlignment(nn.Module):
    """Pyramid, cascading and deformable alignment, as in EDVR. Lists run from coarse to fine."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(nn.Sequential(nn.Conv2d(_FEATURES, _FEATURES, 3, 2, 1), leaky()) for _ in range(2))
        self.compare = nn.ModuleList([_reduce(then=1), _reduce(), _reduce(), _reduce(then=1)])
        self.deform = nn.ModuleList(GuidedDeform() for _ in range(4))
        self.refine = nn.ModuleList(_reduce(then=1) for _ in range(2))
        self.merge = nn.ModuleList(_reduce() for _ in range(2))

    def forward(self, frames: Tensor) -> Tensor:
        """Return (B, N, C, h, w) features with all but the first frame aligned to it."""
        pyramid = [frames]
        for down in self.down:
            pyramid.insert(0, per_frame(down, pyramid[0]))
        pairs = [(it[:, 1:].flatten(0, 1), it[:, :1].expand_as(it[:, 1:]).flatten(0, 1)) for it in pyramid]
        guide = self.compare[0](torch.cat(pairs[0], 1))
        aligned = self.deform[0](pairs[0][0], guide)
        for level in (1, 2):
            compared = self.compare[level](torch.cat(pairs[level], 1))
            guide = self.refine[level - 1](torch.cat([compared, 2 * _enlarged(guide)], 1))
            moved = self.deform[level](pairs[level][0], guide)
            aligned = self.merge[level - 1](torch.cat([moved, _enlarged(aligned)], 1))
        aligned = self.deform[3](aligned, self.compare[3](torch.cat([aligned, pairs[2][1]], 1)))
        return torch.cat([frames[:, :1], aligned.unflatten(0, (frames.shape[0], -1))], 1)


def _windows(x: Tensor, side: int) -> Tensor:
    """Return (B, C, H, W) as (B, windows, tokens, C)."""
    batch, channels, height, width = x.shape
    cut = x.reshape(batch, channels, height // side, side, width // side, side)
    return cut.permute(0, 2, 4, 3, 5, 1).reshape(batch, -1, side * side, channels)


class PermutedAttention(nn.Module):
    """Window attention whose keys and values fold each 2 x 2 pixels into channels (Zhou et al. 2023)."""

    def __init__(self, shift: int) -> None:
        super().__init__()
        self.shift = shift
        self.query, self.key_value, self.out = (
            conv(_WIDTH, _WIDTH, 1),
            conv(_WIDTH, _WIDTH // 2, 1),
            conv(_WIDTH, _WIDTH, 1),
        )
        self.bias = nn.Parameter(nn.init.trunc_normal_(torch.empty(_HEADS, (_WINDOW - 1) ** 2), std=0.02))
        cells = _WINDOW // 2
        apart = torch.arange(_WINDOW)[:, None] // 2 - torch.arange(cells) + cells - 1
        index = apart[:, None, :, None] * (_WINDOW - 1) + apart[None, :, None, :]
        self.index: Tensor
        self.register_buffer("index", index.reshape(_WINDOW**2, cells**2), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        batch, _, height, width = map(int, x.shape)
        x = x.roll((-self.shift, -self.shift), (2, 3)) if self.shift else x
        folded = functional.pixel_unshuffle(self.key_value(x), 2).chunk(2, 1)
        tokens = _windows(self.query(x), _WINDOW), *(_windows(part, _WINDOW // 2) for part in folded)
        query, key, value = (part.unflatten(-1, (_HEADS, -1)).transpose(2, 3) for part in tokens)
        scores = (query * (_WIDTH // _HEADS) ** -0.5) @ key.mT + self.bias[:, self.index]
        if self.shift:
            wrapped_y, wrapped_x = (
                torch.arange(side, device=x.device) >= side - self.shift for side in (height, width)
            )
            region = (2 * wrapped_y[:, None].long() + wrapped_x.long())[None, None]
            crossing = _windows(region, _WINDOW) != _windows(region[..., ::2, ::2], _WINDOW // 2).mT
            scores = scores - 100 * crossing[:, :, None].to(scores.dtype)
        mixed = (scores.softmax(-1) @ value).transpose(2, 3)
        mixed = mixed.reshape(batch, height // _WINDOW, width // _WINDOW, _WINDOW, _WINDOW, _WIDTH)
        x = self.out(mixed.permute(0, 5, 1, 3, 2, 4).reshape(batch, _WIDTH, height, width))
        return x.roll((self.shift, self.shift), (2, 3)) if self.shift else x


def _attention_block(shift: int) -> nn.Module:
    hidden = conv(_WIDTH, 2 * _WIDTH, 1), nn.GELU(), Residual(depthwise(2 * _WIDTH, 5), nn.GELU())
    return nn.Sequential(
        Residual(ChannelNorm(_WIDTH), PermutedAttention(shift)),
        Residual(ChannelNorm(_WIDTH), *hidden, conv(2 * _WIDTH, _WIDTH, 1)),
    )


class Xl(BurstNetwork):
    multiple = 4 * _WINDOW

    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.PixelUnshuffle(4), conv(16, _FEATURES), _rcabs(_FEATURES))
        self.alignment = PyramidAlignment()
        attention = Residual(*(_attention_block(index % 2 * _WINDOW // 2) for index in range(24)))
        self.fusion = nn.Sequential(conv(FRAMES * _FEATURES, _WIDTH, 1), attention)
        self.decoder = nn.Sequential(_rcabs(_WIDTH), conv(_WIDTH, 48), nn.PixelShuffle(4))

    def picture(self, mosaics: Tensor) -> Tensor:
        return self.decoder(self.fusion(self.alignment(per_frame(self.encoder, mosaics[:, :, None])).flatten(1, 2)))
