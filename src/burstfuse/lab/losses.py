"""How a network's output is compared with the answer."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from burstfuse.lab.batches import Batch
from burstfuse.lab.examples import MU
from burstfuse.lab.recipe import Loss
from burstfuse.restore.network import Reads

_SRGB_FLOOR = 0.05


def pictures(output: Tensor, batch: Batch, reads: Reads) -> tuple[Tensor, Tensor]:
    """Return the result and the truth as they are scored: (B, 3, H, W) within [0, 1], mu-law sRGB for a merge."""
    if reads == "mosaics":
        return output.clamp(0, 1), batch.answer.clamp(0, 1)
    shown = [rgb.clamp(0, MU).log1p() / math.log1p(MU) for rgb in _scaled_srgb(output, batch)]
    result, truth = (functional.pixel_shuffle(rgb.view_as(output), 2) for rgb in shown)
    return result, truth


def errors(output: Tensor, batch: Batch, reads: Reads) -> Tensor:
    """Return the errors to be minimised. A merge's are in units of what classic restoration leaves in that burst."""
    if reads == "mosaics":
        return output - batch.answer
    result, truth = _scaled_srgb(output, batch)
    # The mu-law, with its steep end softened: else the near-black channel of a vivid colour rules the gradient.
    relative = (result - truth) / (1 + truth.relu() + _SRGB_FLOOR * truth.mean(1, keepdim=True).relu())
    steps = relative.clamp_min(-0.5).log1p() + 2 * (relative + 0.5).clamp_max(0)
    return steps / (math.log1p(MU) * batch.constants[:, -1:, None].clamp_min(1e-3))


def _scaled_srgb(correction: Tensor, batch: Batch) -> list[Tensor]:
    """Return the result's and the truth's (B, 3, pixels) linear sRGB, with the peak at `MU`."""
    base, ideal, scale, knee = batch.answer.contiguous().split([12, 12, 1, 1], 1)
    to_srgb = MU * batch.constants[:, :9].view(-1, 3, 3)
    roots = (torch.addcmul(base, scale, part) for part in (correction.contiguous(), ideal))
    return [to_srgb @ (root * (2 * knee + root.relu())).view(len(root), 3, -1) for root in roots]


def batch_loss(output: Tensor, batch: Batch, reads: Reads, weights: Loss) -> Tensor:
    error = errors(output, batch, reads)
    return sum((weight * _TERMS[name](error) for name, weight in weights.items()), error.new_zeros(()))


_TERMS: dict[str, Callable[[Tensor], Tensor]] = {
    "l1": lambda error: error.abs().mean(),
    "mse": lambda error: error.square().mean(),
    "huber": lambda error: (error.square() + 0.25).sqrt().mean(),
}
