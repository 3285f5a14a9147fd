"""Sampling at displaced positions. Flows and offsets are in pixels, ordered (x, y)."""

from itertools import product

import torch
from torch import Tensor, nn
from torch.nn import functional

from burstfuse.lab.networks.blocks.layers import conv, leaky, zeroed

OFFSET_GROUPS = 8
# Per group and tap of a 3 x 3 kernel: an offset's two components, and a mask.
GUIDANCE = 27 * OFFSET_GROUPS


def warp(image: Tensor, flow: Tensor, padding: str = "zeros") -> Tensor:
    """Return the (B, C, H, W) image sampled bilinearly at p + flow(p), in float32 even under mixed precision."""
    height, width = map(int, image.shape[-2:])
    x = torch.arange(width, dtype=torch.float32, device=flow.device) + flow[:, 0]
    y = torch.arange(height, dtype=torch.float32, device=flow.device)[:, None] + flow[:, 1]
    grid = torch.stack([(2 * x + 1) / width - 1, (2 * y + 1) / height - 1], -1)
    return functional.grid_sample(image.float(), grid, padding_mode=padding, align_corners=False)


class DeformableConv(nn.Module):
    """Modulated deformable 3 x 3 convolution (Zhu et al. 2019), built from `warp`."""

    def __init__(self, width: int, *, groups: int = 1) -> None:
        super().__init__()
        plain = conv(width, width, groups=groups)
        self.weight, self.bias, self.groups = plain.weight, plain.bias, groups

    def forward(self, x: Tensor, offsets: Tensor, masks: Tensor) -> Tensor:
        """Offsets are (B, G, 9, 2, H, W) and masks (B, G, 9, H, W), with the taps row by row."""
        grouped = x.unflatten(1, (offsets.shape[1], -1)).flatten(0, 1).float()
        taps = []
        for tap, (row, column) in enumerate(product(range(3), repeat=2)):
            across, down = offsets[:, :, tap].flatten(0, 1).float().unbind(1)
            sampled = warp(grouped, torch.stack([across + (column - 1), down + (row - 1)], 1))
            masked = (sampled * masks[:, :, tap].flatten(0, 1)[:, None]).reshape(x.shape)
            kernel = self.weight[:, :, row, column, None, None]
            taps.append(functional.conv2d(masked, kernel, None if tap else self.bias, groups=self.groups))
        return sum(taps[1:], taps[0])


def offsets_and_masks(guidance: Tensor) -> tuple[Tensor, Tensor]:
    """Split `GUIDANCE` channels into what `DeformableConv` takes."""
    offsets, masks = guidance[:, : 18 * OFFSET_GROUPS], guidance[:, 18 * OFFSET_GROUPS :]
    return offsets.unflatten(1, (OFFSET_GROUPS, 9, 2)), masks.unflatten(1, (OFFSET_GROUPS, 9)).sigmoid()


class FlowGuidedAlignment(nn.Module):
    """Deformable convolution whose offsets are the flow plus a learned residue, as in BasicVSR++."""

    def __init__(self, width: int, *, groups: int = 1) -> None:
        super().__init__()
        hidden = [layer for inputs in (2 * width + 2, width, width) for layer in (conv(inputs, width), leaky())]
        self.guidance = nn.Sequential(*hidden, zeroed(conv(width, GUIDANCE)))
        self.deform = DeformableConv(width, groups=groups)

    def forward(self, neighbour: Tensor, reference: Tensor, flow: Tensor) -> Tensor:
        offsets, masks = offsets_and_masks(self.guidance(torch.cat([warp(neighbour, flow), reference, flow], 1)))
        return self.deform(neighbour, 10 * offsets.tanh() + flow[:, None, None], masks)
