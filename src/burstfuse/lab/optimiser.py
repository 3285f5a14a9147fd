"""Optimisers and the learning-rate schedule."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from burstfuse.lab.recipe import Optimiser


def build_optimiser(network: nn.Module, settings: Optimiser) -> torch.optim.Optimizer:
    kind = Muon if settings.name == "muon" else torch.optim.AdamW
    return kind(
        network.parameters(), settings.learning_rate, settings.betas, weight_decay=settings.weight_decay, fused=True
    )


def learning_rate(settings: Optimiser, peak: float, step: int, progress: float) -> float:
    """Return the rate for a schedule's step, counted from 0, when `progress` (0 to 1) of it has passed."""
    final = settings.final_learning_rate
    if settings.decay == "steps":
        rate = max(peak * settings.decay_factor ** (step // settings.decay_steps), final)
    else:
        left = 1 - progress if settings.decay == "linear" else (1 + math.cos(math.pi * progress)) / 2
        rate = final + (peak - final) * left
    return rate * min(1, (step + 1) / (settings.warmup_steps + 1))


class Muon(torch.optim.AdamW):
    """Orthogonalised momentum (Jordan et al. 2024) for dense kernels, and AdamW for the rest.

    Steps are scaled to AdamW's size, so the two share a learning rate. `torch.optim.Muon` takes only matrices.
    """

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        # Under fp16 the loss scaler leaves it to a fused optimiser to skip an overflow, and to unscale.
        if getattr(self, "found_inf", False):
            return None
        scale = getattr(self, "grad_scale", None)
        for group in self.param_groups:
            beta, rate = group["betas"][0], group["lr"]
            for weight in group["params"]:
                if weight.grad is None or weight.ndim < 2 or min(weight.shape[:2]) < 8:
                    continue
                if scale is not None:
                    weight.grad /= scale
                state = self.state[weight]
                if not state:
                    state["momentum"] = torch.zeros_like(weight)
                direction = weight.grad.lerp_(state["momentum"].lerp_(weight.grad, 1 - beta), beta).flatten(1)
                weight.mul_(1 - rate * group["weight_decay"])
                weight.add_(_orthogonal(direction).view_as(weight), alpha=-rate * 0.2 * max(direction.shape) ** 0.5)
                weight.grad = None
        return super().step(closure)


def _orthogonal(matrix: Tensor) -> Tensor:
    """Push all singular values near 1 by five Newton-Schulz steps."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonal(matrix.T).T.contiguous()
    x = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x
