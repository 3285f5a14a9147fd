"""A network of your own: a plain module from (B, 9, H, W) GRBG mosaics to (B, 3, H, W) RGB."""

import torch
from torch import Tensor, nn


class Net(nn.Module):
    """A few residual blocks on cells of 2 x 2 pixels, with no alignment."""

    def __init__(self, width: int = 32, blocks: int = 3) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.PixelUnshuffle(2), nn.Conv2d(9 * 4, width, 3, padding=1))
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Conv2d(width, width, 3, padding=1), nn.GELU(), nn.Conv2d(width, width, 3, padding=1))
            for _ in range(blocks)
        )
        self.head = nn.Sequential(nn.Conv2d(width, 3 * 4, 3, padding=1), nn.PixelShuffle(2))

    def forward(self, mosaics: Tensor) -> Tensor:
        # Roots are near the ground truth's tone curve, and even out the noise.
        x = self.stem(torch.sqrt(mosaics.clamp_min(0) + 1e-3) - 0.5)
        for block in self.blocks:
            x = x + block(x)
        return self.head(x) + 0.5
