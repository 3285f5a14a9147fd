"""The default network as it runs on 8-bit integers, in a form that can be trained.

Every weight and activation is rounded as the integer kernels round it, and gradients pass straight through. The ranges
are fixed, and training fits the network to them; so the weights are laid out exactly as the float network's. Users'
checkpoints depend on these ranges.
"""

from itertools import chain
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx, nn
from torch.nn import functional

from burstfuse.lab.networks.default import Restorer
from burstfuse.restore.channels import FEATURES

_LEVELS = 127
FEATURE_STEPS = tuple(span / _LEVELS for count, span in FEATURES.values() for _ in range(count))
# The range of each result: in a block, of its filter, gate, product, mix and sum. They fit the float network's, with
# room for the rare large values that undo a ghost. Cutting the gate at 1 takes the place of its tanh, at no cost.
# A sum whose parts have its own range needs no rounding.
_SPANS = (
    (2.7,),  # Stem.
    (7, 1, 5.2, 2.7, 2.7),
    (7, 1, 6, 2.7, 2.7),
    (2.9,),  # Down.
    (8, 1, 6.5, 2.9, 2.9),
    (3.7,),  # Down.
    (17, 1, 15, 3.7, 3.7),
    (2, 4.7),  # Up, and its sum.
    (17, 1, 16, 4.7, 4.7),
    (2, 5.2),  # Up, and its sum.
    (10, 1, 6, 5.2, 5.2),
    (12, 1, 8, 5.2, 5.2),
    (6, 1.6),  # The head, and the direct path.
)


class Operation(NamedTuple):
    """One step of the network.

    Attributes:
        kind: ``"add"``, ``"mul"`` or the name of a convolution.
        sources: Its operands among the results so far, of which the features are the first.
        step: The value of one count of its result.
    """

    kind: str
    sources: tuple[int, ...]
    step: float


def _operations() -> tuple[Operation, ...]:
    """Trace the float network, all but its last sum, which stays in floating point."""
    with torch.device("meta"):
        features, *nodes, _, _ = fx.Tracer().trace(Restorer()).nodes
    operations: list[Operation] = []
    places, spans = {features: 0}, chain(*_SPANS)
    for node in nodes:
        sources = tuple(places[source] for source in node.all_input_nodes)
        if node.target != "tanh":
            kind = getattr(node.target, "__name__", node.target)
            operations.append(Operation(kind, sources, next(spans) / _LEVELS))
        places[node] = len(operations) if node.target != "tanh" else sources[0]
    return tuple(operations)


OPERATIONS = _operations()


class Int8Restorer(Restorer):
    feature_steps: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("feature_steps", torch.tensor(FEATURE_STEPS).view(1, -1, 1, 1), persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        steps = self.feature_steps
        results = [(features / steps).round().clamp(-_LEVELS - 1, _LEVELS) * steps]
        for kind, sources, step in OPERATIONS:
            first, last = results[sources[0]], results[sources[-1]]
            result = first + last if kind == "add" else first * last if kind == "mul" else self._convolve(kind, first)
            results.append(_Counted.apply(result, step))
        return results[-2] + results[-1]

    def weight_steps(self, name: str) -> Tensor:
        """Return the value of one count of each of a convolution's weights, in a shape that broadcasts to them."""
        weight = self.get_parameter(f"{name}.weight").detach()
        if isinstance(self.get_submodule(name), nn.ConvTranspose2d):
            return reach(weight.transpose(0, 1)).transpose(0, 1) / _LEVELS
        # The features' steps differ by channel, which the integer kernel can only take as part of its weights.
        unit = self.feature_steps if name in ("stem", "direct") else 1
        return reach(weight * unit).amax((2, 3), keepdim=True) / _LEVELS / unit

    def _convolve(self, name: str, x: Tensor) -> Tensor:
        layer: Any = self.get_submodule(name)
        convolve = functional.conv_transpose2d if isinstance(layer, nn.ConvTranspose2d) else functional.conv2d
        steps = self.weight_steps(name)
        weight = layer.weight + ((layer.weight / steps).round() * steps - layer.weight).detach()
        return convolve(x, weight, layer.bias, layer.stride, layer.padding)


def reach(weight: Tensor) -> Tensor:
    """Return the greatest size, along the inputs of (out, in, h, w) weights, of one weight or of a pair's sum.

    Without VNNI, x86 adds the products of each two channels in 16 bits, which a larger sum could overflow.
    """
    sizes = torch.cat([weight, weight[:, ::2] + weight[:, 1::2]], 1).abs()
    return sizes.amax(1, keepdim=True).clamp_min(1e-8)


class _Counted(torch.autograd.Function):
    """Rounds and cuts a result. Gradients pass wherever it was not cut."""

    @staticmethod
    def forward(context: Any, values: Tensor, step: float) -> Tensor:
        counted = (values * (1 / step)).round_().clamp_(-_LEVELS - 1, _LEVELS).mul_(step)
        context.save_for_backward(counted)
        context.limit = (_LEVELS - 1) * step
        return counted

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return torch.ops.aten.hardtanh_backward(gradient, *context.saved_tensors, -context.limit, context.limit), None
