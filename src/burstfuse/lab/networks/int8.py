"""The default network as it runs on 8-bit integers, in a form that can be trained.

Every weight and activation is rounded as the integer kernels round it, and gradients pass straight through. The ranges
are fixed, and training fits the network to them; so the weights are laid out exactly as the float network's.
"""

from functools import cache
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.func import functional_call

from burstfuse.lab.networks.default import Restorer

LEVELS = 127
# Without VNNI, x86 adds two products in 16 bits, which larger weights could overflow.
WEIGHT_LEVELS = 64
# Runs of channels in `burstfuse.restore.features`, each with the range that it is cut to.
_FEATURE_SPANS = ((12, 4), (8, 3), (8, 2.25), (10, 4), (3, 7), (3, 2), (2, 1.5), (2, 2))
# Cutting the gate at 1 takes the place of its tanh, at no cost.
_SPANS = {"gate": 1, "tanh": 1, "filter": 8, "mul": 6, "mix": 2.5, "up": 2.5, "head": 6, "direct": 2}
_STREAM_SPAN = 3


class Int8Restorer(Restorer):
    def forward(self, features: Tensor) -> Tensor:
        return _Rounding(self, graph=operations()).run(features)


@cache
def operations() -> fx.Graph:
    """Return the float network's layers, sums and products, in order."""
    return fx.Tracer().trace(Restorer())


def step_of(node: fx.Node) -> Tensor:
    """Return the value of one count of a node's result: one per channel for the features, and else a scalar."""
    if node.op == "placeholder":
        return torch.tensor([span / LEVELS for count, span in _FEATURE_SPANS for _ in range(count)])
    return torch.tensor(_span(node) / LEVELS)


def is_last_sum(node: fx.Node) -> bool:
    """The network's answer is summed in floating point."""
    return any(user.op == "output" for user in node.users)


def weight_steps(layer: nn.Module, node: fx.Node) -> Tensor:
    """Return the value of one count of each of a convolution's weights, in a shape that broadcasts to them."""
    weight = layer.get_parameter("weight").detach()
    if isinstance(layer, nn.ConvTranspose2d):
        return weight.abs().amax(0, keepdim=True).clamp_min(1e-8) / WEIGHT_LEVELS
    unit = step_of(node.all_input_nodes[0]).to(weight.device).view(1, -1, 1, 1)
    return (weight * unit).abs().amax((1, 2, 3), keepdim=True).clamp_min(1e-8) / WEIGHT_LEVELS / unit


def _span(node: fx.Node) -> float:
    return next((_SPANS[word] for word in node.name.split("_") if word in _SPANS), _STREAM_SPAN)


def _rounded(values: Tensor, step: Tensor | float) -> Tensor:
    """Round in place, behind the back of autograd."""
    values.data.div_(step).round_().mul_(step)
    return values


class _Rounding(fx.Interpreter):
    def run_node(self, node: fx.Node) -> Any:
        inputs = [self.env[source] for source in node.all_input_nodes]
        if node.target == "tanh":
            return inputs[0]
        if node.op == "call_module":
            layer = self.module.get_submodule(str(node.target))
            weight = _rounded(layer.get_parameter("weight").clone(), weight_steps(layer, node))
            result = functional_call(layer, {"weight": weight}, inputs[0])
        else:
            result = super().run_node(node)
        if node.op == "output" or is_last_sum(node):
            return result
        if node.op == "placeholder":
            step = step_of(node).to(result.device).view(1, -1, 1, 1)
            return (result / step).round_().clamp_(-LEVELS - 1, LEVELS).mul_(step)
        unit = _span(node) / LEVELS
        return _rounded(nn.functional.hardtanh(result, (-LEVELS - 1) * unit, LEVELS * unit), unit)
