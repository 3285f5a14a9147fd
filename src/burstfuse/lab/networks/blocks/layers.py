"""Small building blocks."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional


def conv(
    inputs: int, outputs: int, kernel: int = 3, *, groups: int = 1, dilation: int = 1, bias: bool = True
) -> nn.Conv2d:
    """Return a convolution that keeps the size."""
    return nn.Conv2d(
        inputs, outputs, kernel, padding=dilation * (kernel // 2), dilation=dilation, groups=groups, bias=bias
    )


def depthwise(width: int, kernel: int = 3, *, dilation: int = 1, bias: bool = True) -> nn.Conv2d:
    return conv(width, width, kernel, groups=width, dilation=dilation, bias=bias)


def zeroed(layer: nn.Conv2d) -> nn.Conv2d:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def leaky() -> nn.Module:
    return nn.LeakyReLU(0.1, inplace=True)


def repeat(count: int, make: Callable[[], nn.Module]) -> nn.Sequential:
    return nn.Sequential(*(make() for _ in range(count)))


def downsample(inputs: int, outputs: int) -> nn.Module:
    return nn.Conv2d(inputs, outputs, 2, stride=2)


def upsample(inputs: int, outputs: int, kernel: int = 1, *, bias: bool = False) -> nn.Module:
    return nn.Sequential(conv(inputs, 4 * outputs, kernel, bias=bias), nn.PixelShuffle(2))


def channel_scale(width: int) -> nn.Parameter:
    """Return a per-channel factor that starts at zero."""
    return nn.Parameter(torch.zeros(1, width, 1, 1))


class Residual(nn.Sequential):
    """Adds its layers' result to their input."""

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)  # type: ignore[no-untyped-call]


class Attend(nn.Sequential):
    """Channel attention: multiplies by what its layers make of the global mean."""

    def forward(self, x: Tensor) -> Tensor:
        return x * super().forward(x.mean((2, 3), keepdim=True))  # type: ignore[no-untyped-call]


def squeeze_excite(width: int, hidden: int) -> nn.Module:
    return Attend(conv(width, hidden, 1), nn.ReLU(), conv(hidden, width, 1), nn.Sigmoid())


class ChannelNorm(nn.LayerNorm):
    """Layer normalisation of each pixel of a (B, C, H, W) map."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class Gate(nn.Module):
    """Multiplies the two halves of the channels, the first after GELU if asked."""

    def __init__(self, *, gelu: bool = False) -> None:
        super().__init__()
        self.gelu = gelu

    def forward(self, x: Tensor) -> Tensor:
        first, second = x.chunk(2, 1)
        return (functional.gelu(first) if self.gelu else first) * second
