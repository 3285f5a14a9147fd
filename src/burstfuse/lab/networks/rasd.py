"""ImvisionAI's RASD: recursive flow-guided alignment, then a full Restormer at the mosaic's resolution.

No code was released. The steps are the report's; the widths, the order of the recursion and the draft head are
guesses that fit the published size.
"""

import torch
from torch import Tensor, nn

from burstfuse.lab.networks.base import FRAMES, BurstNetwork, ExposureGains, mosaic_flow, pack, per_frame
from burstfuse.lab.networks.blocks import restormer
from burstfuse.lab.networks.blocks.layers import conv, leaky, upsample
from burstfuse.lab.networks.blocks.local import set_training_crop
from burstfuse.lab.networks.blocks.spynet import SpyNet
from burstfuse.lab.networks.blocks.warping import FlowGuidedAlignment

_FEATURES = 40
_TLC_REACH = 1.5


class Alignment(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.gains = ExposureGains(target=2)
        self.mapping = nn.Sequential(conv(4, 16), leaky(), conv(16, 3))
        self.spynet = SpyNet()
        self.features = nn.Sequential(conv(4, _FEATURES), leaky())
        self.steps = nn.ModuleList(FlowGuidedAlignment(_FEATURES) for _ in range(FRAMES - 1))
        self.fusion = upsample(FRAMES * _FEATURES, restormer.WIDTH, bias=True)

    def flows(self, mosaics: Tensor) -> Tensor:
        return self.spynet(per_frame(self.mapping, pack(self.gains(mosaics))))

    def forward(self, mosaics: Tensor) -> Tensor:
        flows, scaled = self.flows(mosaics), self.gains(mosaics)
        features = per_frame(self.features, pack(scaled))
        aligned, total = [features[:, 0]], features[:, 0]
        for index, step in enumerate(self.steps, 1):
            aligned.append(step(features[:, index], total / index, flows[:, index - 1]))
            total = total + aligned[-1]
        return torch.cat([self.fusion(torch.cat(aligned, 1)), scaled[:, :1]], 1)


class Rasd(BurstNetwork):
    multiple = 8

    def __init__(self) -> None:
        super().__init__()
        width = restormer.WIDTH
        self.alignment = Alignment()
        self.draft_head = nn.Sequential(
            conv(width + 1, width, bias=False), restormer.blocks(2, width, 1, _TLC_REACH), conv(width, 3, bias=False)
        )
        self.restoration = nn.Sequential(
            conv(width + 1, width, bias=False), restormer.Restormer((4, 6, 6, 8), 4, _TLC_REACH)
        )
        set_training_crop(self, (128, 128))

    def picture(self, mosaics: Tensor) -> Tensor:
        return self.restoration(self.alignment(mosaics))

    def draft(self, mosaics: Tensor) -> Tensor:
        return self.draft_head(self.alignment(mosaics))

    def flow(self, mosaics: Tensor) -> Tensor:
        return mosaic_flow(self.alignment.flows(mosaics))
