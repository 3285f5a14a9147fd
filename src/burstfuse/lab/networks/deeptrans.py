"""DeepTrans: flow-guided alignment as in TMRNet, transposed-convolution fusion, and a shallow Restormer.

No code was released. The steps are the report's; the fusion's and the Restormer's sizes are guesses that fit the
published size.
"""

import torch
from torch import Tensor, nn

from burstfuse.lab.networks.base import FRAMES, BurstNetwork, ExposureGains, mosaic_flow, pack, per_frame
from burstfuse.lab.networks.blocks import restormer
from burstfuse.lab.networks.blocks.layers import Residual, conv, leaky, repeat
from burstfuse.lab.networks.blocks.spynet import SpyNet
from burstfuse.lab.networks.blocks.warping import FlowGuidedAlignment

_FEATURES = 64


def _residual_block() -> nn.Module:
    first, second = conv(_FEATURES, _FEATURES), conv(_FEATURES, _FEATURES)
    for layer in (first, second):
        assert layer.bias is not None
        nn.init.kaiming_normal_(layer.weight).data.mul_(0.1)
        nn.init.zeros_(layer.bias)
    return Residual(first, nn.ReLU(True), second)


def _gamma(values: Tensor) -> Tensor:
    return values.clamp_min(0) ** (1 / 2.2)


class DeepTrans(BurstNetwork):
    multiple = 8

    def __init__(self) -> None:
        super().__init__()
        self.gains = ExposureGains(target=0)
        self.features = nn.Sequential(conv(8, _FEATURES), leaky(), repeat(5, _residual_block))
        self.spynet = SpyNet()
        self.alignment = FlowGuidedAlignment(_FEATURES, groups=8)
        self.fusion = nn.ConvTranspose2d(FRAMES * _FEATURES, restormer.WIDTH, 4, stride=2, padding=1)
        self.restoration = restormer.Restormer((1, 2, 2, 2), 4)
        self.base = nn.ConvTranspose2d(4, 3, 4, stride=2, padding=1)

    def picture(self, mosaics: Tensor) -> Tensor:
        packed = pack(self.gains(mosaics))
        return self.restoration(self._fused(packed)) + self.base(packed[:, 0])

    def flow(self, mosaics: Tensor) -> Tensor:
        return mosaic_flow(self._flows(pack(self.gains(mosaics))))

    def _flows(self, packed: Tensor) -> Tensor:
        red, green, other_green, blue = packed.unbind(2)
        return self.spynet(_gamma(torch.stack([red, (green + other_green) / 2, blue], 2).clamp_max(1)))

    def _fused(self, packed: Tensor) -> Tensor:
        reference, *others = per_frame(self.features, torch.cat([packed, _gamma(packed)], 2)).unbind(1)
        pairs = zip(others, self._flows(packed).unbind(1), strict=True)
        return self.fusion(
            torch.cat([reference, *(self.alignment(other, reference, flow) for other, flow in pairs)], 1)
        )
