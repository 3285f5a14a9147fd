"""How a network's output is compared with the answer."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from burstfuse.lab.batches import Batch
from burstfuse.lab.recipe import Loss
from burstfuse.refine.features import GROUP_CHANNELS, GROUPS
from burstfuse.restore.network import Reads

_SRGB_FLOOR = 0.05
_BT601 = ((0.299, 0.587, 0.114), (-0.147, -0.289, 0.436), (0.615, -0.515, -0.1))


def pictures(output: Tensor, batch: Batch, reads: Reads) -> tuple[Tensor, Tensor]:
    """Return the result and the truth as they are scored: (B, 3, H, W) within [0, 1], mu-law sRGB for a merge."""
    if reads == "mosaics":
        return output.clamp(0, 1), batch.answer.clamp(0, 1)
    if reads == "residuals":
        output, batch = _group(output, batch, output.new_zeros(1, dtype=torch.long))
    mu = batch.constants[:, 9, None, None]
    shown = [rgb.relu().minimum(mu).log1p() / mu.log1p() for rgb in _scaled_srgb(output, batch)]
    result, truth = (functional.pixel_shuffle(rgb.view_as(output), 2) for rgb in shown)
    return result, truth


def errors(output: Tensor, batch: Batch, reads: Reads) -> Tensor:
    """Return the errors to be minimised, for a merge in units of what classic restoration leaves in that burst.

    For the second pass the unit is the first's error. Whole pixels count, and one quarter of them, drawn at random.
    """
    if reads == "mosaics":
        return output - batch.answer
    if reads == "residuals":
        quarter = torch.randint(1, GROUPS, (1,), device=output.device)
        return torch.cat([errors(*_group(output, batch, group), "merge") for group in (0 * quarter, quarter)], 2)
    result, truth = _scaled_srgb(output, batch)
    # The mu-law, with its steep end softened: else the near-black channel of a vivid colour rules the gradient.
    relative = (result - truth) / (1 + truth.relu() + _SRGB_FLOOR * truth.mean(1, keepdim=True).relu())
    steps = relative.clamp_min(-0.5).log1p() + 2 * (relative + 0.5).clamp_max(0)
    mu, classic_error = batch.constants[:, 9:, None, None].unbind(1)
    return steps / (mu.log1p() * classic_error.clamp_min(1e-3))


def _group(output: Tensor, batch: Batch, group: Tensor) -> tuple[Tensor, Batch]:
    """Return one group of a second pass's answer, as if it were a first pass's."""
    *parts, units = batch.answer.split([GROUPS * GROUP_CHANNELS, GROUPS * GROUP_CHANNELS, 2], 1)
    own, base, ideal = (it.unflatten(1, (GROUPS, -1)).index_select(1, group)[:, 0] for it in (output, *parts))
    error = batch.constants[:, 10:].index_select(1, group.clamp_max(1))
    return own, Batch(batch.inputs, torch.cat([base, ideal, units], 1), torch.cat([batch.constants[:, :10], error], 1))


def _scaled_srgb(correction: Tensor, batch: Batch) -> list[Tensor]:
    """Return the result's and the truth's (B, 3, pixels) linear sRGB, with the peak at mu."""
    base, ideal, scale, knee = batch.answer.contiguous().split([12, 12, 1, 1], 1)
    to_srgb = (batch.constants[:, 9:10] * batch.constants[:, :9]).view(-1, 3, 3, 1)
    roots = (torch.addcmul(base, scale, part) for part in (correction.contiguous(), ideal))
    # Not as a matrix product, for which a GPU has no quick kernel of this shape.
    return [(to_srgb * (root * (2 * knee + root.relu())).view(len(root), 1, 3, -1)).sum(2) for root in roots]


def batch_loss(output: Tensor, batch: Batch, reads: Reads, weights: Loss) -> Tensor:
    """Return the weighted sum of the loss terms. A side output is in the channels after the picture's."""
    error = errors(output[:, :3] if reads == "mosaics" else output, batch, reads)
    terms = (
        weight * (_guide(output[:, 3:] - batch.answer) if name == "guide" else TERMS[name](error))
        for name, weight in weights.items()
    )
    return sum(terms, error.new_zeros(()))


def flow_loss(flow: Tensor, truth: Tensor) -> Tensor:
    """Return the mean end-point error of (B, 16, H, W) flows."""
    return ((flow - truth).unflatten(1, (-1, 2)).square().sum(2) + 1e-6).sqrt().mean()


def _guide(error: Tensor) -> Tensor:
    """L1 in YUV, at an eighth of the size."""
    return (functional.avg_pool2d(error, 8).movedim(1, -1) @ error.new_tensor(_BT601).T).abs().mean()


TERMS: dict[str, Callable[[Tensor], Tensor]] = {
    "l1": lambda error: error.abs().mean(),
    "mse": lambda error: error.square().mean(),
    "huber": lambda error: (error.square() + 1).sqrt().mean(),
    "charbonnier": lambda error: (error.square() + 1e-6).sqrt().mean(),
    "psnr": lambda error: 10 * (error.square().flatten(1).mean(1) + 1e-8).log10().mean(),
    "fft": lambda error: torch.view_as_real(torch.fft.fft2(error)).abs().mean(),
    "gradient": lambda error: (error.diff(dim=2).abs().mean() + error.diff(dim=3).abs().mean()) / 2,
}
