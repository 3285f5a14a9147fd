"""The shipped network: a gated residual U-Net on cells of 2 x 2 pixels.

It has only dense convolutions, sums and products, with widths in multiples of 16, because ONNX Runtime keeps those in
its blocked layout. It has no global pooling, so tiles agree with the whole.
"""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn

from burstfuse.restore.features import CHANNELS


class Block(nn.Module):
    """A filter whose strength depends on the content, which is what demosaicking and denoising both come down to.

    The gate is bounded, so that input unlike any in training cannot grow from block to block as a power.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.filter = nn.Conv2d(width, width, 3, padding=1)
        self.gate = nn.Conv2d(width, width, 1)
        self.mix = nn.Conv2d(width, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.mix(self.filter(x) * self.gate(x).tanh())


class Restorer(nn.Module):
    """Maps (B, CHANNELS, h, w) features to a (B, 12, h, w) correction; h and w are multiples of 8.

    Args:
        widths: Channels at each level, from fine to coarse.
        encoder, decoder: Blocks at each level. The coarsest level has no decoder.
        inputs, outputs: The channels of the features and of the answer.
        head_side: That of the last convolution.
    """

    def __init__(
        self,
        widths: Sequence[int] = (32, 64, 96),
        encoder: Sequence[int] = (2, 1, 1),
        decoder: Sequence[int] = (2, 1),
        inputs: int = CHANNELS,
        outputs: int = 12,
        head_side: int = 3,
    ) -> None:
        super().__init__()
        self.stem = nn.Conv2d(inputs, widths[0], 1)
        self.encoder, self.decoder = (
            nn.ModuleList(
                nn.Sequential(*(Block(width) for _ in range(count)))
                for width, count in zip(widths, counts, strict=False)
            )
            for counts in (encoder, decoder)
        )
        self.down = nn.ModuleList(nn.Conv2d(fine, coarse, 2, stride=2) for fine, coarse in pairwise(widths))
        self.up = nn.ModuleList(nn.ConvTranspose2d(coarse, fine, 2, stride=2) for fine, coarse in pairwise(widths))
        self.head = nn.Conv2d(widths[0], outputs, head_side, padding=head_side // 2)
        # The stem is narrower than the input; this path lets each sample reach its own pixel all the same.
        self.direct = nn.Conv2d(inputs, outputs, 1, bias=False)
        for parameter in (*self.head.parameters(), self.direct.weight):
            nn.init.zeros_(parameter)

    def forward(self, features: Tensor) -> Tensor:
        return self.head(self._level(self.stem(features), 0)) + self.direct(features)

    def _level(self, x: Tensor, depth: int) -> Tensor:
        x = self.encoder[depth](x)
        if depth == len(self.down):
            return x
        return self.decoder[depth](x + self.up[depth](self._level(self.down[depth](x), depth + 1)))
