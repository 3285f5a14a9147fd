"""The second pass's network, rounded to 8 bits after training, as a graph of ONNX Runtime's integer kernels.

Its answer is only a small correction, so rounding costs little and needs no training of its own. Each result's range is
measured on a fixed set of simulated bursts. The file also keeps the unrounded weights, to train on from.
"""

from typing import Any, NamedTuple

import numpy as np
import onnx
import torch
from onnx import helper
from torch import Tensor, nn

from burstfuse.lab.examples import HDR_MU
from burstfuse.lab.int8_onnx import CONTRIB, OUTPUT_MULTIPLE, Graph, interleave
from burstfuse.lab.networks.best import Refiner
from burstfuse.lab.networks.int8 import reach
from burstfuse.lab.residual_examples import residual_example
from burstfuse.simulate.dataset import SimulatedSet

_LEVELS, _ZERO = 127, 128
_BURSTS, _SIDE_PX = 12, 96
_CUT_SHARE = 2e-5  # Of a result's values, which may lie beyond its range.


class _Result(NamedTuple):
    """A tensor of the graph, what one count of it stands for, and its values in PyTorch."""

    name: str
    step: float
    values: Tensor


def typical_features() -> Tensor:
    """Return the (B, CHANNELS, h, w) features of a few bursts of procedural scenes, always the same."""
    shots = map(SimulatedSet(preset="detailed", shape=(_SIDE_PX, _SIDE_PX)).burst, range(_BURSTS))
    inputs = np.stack([residual_example(it.burst, it.camera_rgb, None, HDR_MU).inputs for it in shots])
    return torch.from_numpy(inputs).permute(0, 3, 1, 2).float()


def rounded_model(network: Refiner, features: Tensor) -> onnx.ModelProto:
    """Follow `Restorer.forward` on `features`, and write each step down in integers."""
    writer = _Writer()
    graph, source = writer.graph, writer.input(features)
    last = writer.level(network, writer.convolve(network.stem, source), 0)
    answer = writer.join("Add", writer.convolve(network.head, last), writer.convolve(network.direct, source))
    span = [graph.constant([value], np.int64) for value in (0, network.head.out_channels, 1)]
    planes = graph.add("Slice", graph.add("Transpose", answer.name, perm=(0, 3, 1, 2)), *span)
    graph.nodes.append(helper.make_node("DequantizeLinear", [planes, *writer.units(answer.step)], ["output"]))
    for name, weight in network.state_dict().items():
        graph.constant(weight, np.float32, name)
    return graph.model("best", network.stem.in_channels, network.head.out_channels)


def _step_for(values: Tensor) -> float:
    sizes = values.abs().flatten().numpy()
    return max(float(np.quantile(sizes, 1 - _CUT_SHARE)), 1e-6) / _LEVELS


class _Writer:
    def __init__(self) -> None:
        self.graph = Graph()

    def units(self, step: float, zero: int = _ZERO) -> tuple[str, str]:
        return self.graph.constant(step, np.float32), self.graph.constant(zero, np.uint8)

    def input(self, features: Tensor) -> _Result:
        step = _step_for(features)
        counts = self.graph.add("QuantizeLinear", "input", *self.units(step))
        return _Result(self.graph.add("Transpose", counts, perm=(0, 2, 3, 1)), step, features)

    def level(self, network: Any, x: _Result, depth: int) -> _Result:
        x = self.blocks(network.encoder[depth], x)
        if depth == len(network.down):
            return x
        coarse = self.level(network, self.convolve(network.down[depth], x), depth + 1)
        return self.blocks(network.decoder[depth], self.join("Add", x, self.convolve(network.up[depth], coarse)))

    def blocks(self, blocks: Any, x: _Result) -> _Result:
        for block in blocks:
            gated = self.join("Mul", self.convolve(block.filter, x), self.tanh(self.convolve(block.gate, x)))
            x = self.join("Add", x, self.convolve(block.mix, gated))
        return x

    def tanh(self, x: _Result) -> _Result:
        """tanh(x) = 2 sigmoid(2 x) - 1, which only changes what the counts stand for."""
        units = *self.units(2 * x.step), *self.units(0.5 / _ZERO, 0)
        return _Result(self.graph.add("QLinearSigmoid", x.name, *units, domain=CONTRIB), 1 / _ZERO, x.values.tanh())

    def join(self, kind: str, a: _Result, b: _Result) -> _Result:
        values = a.values + b.values if kind == "Add" else a.values * b.values
        step = _step_for(values)
        operands = a.name, *self.units(a.step), b.name, *self.units(b.step), *self.units(step)
        return _Result(self.graph.add(f"QLinear{kind}", *operands, domain=CONTRIB), step, values)

    def convolve(self, layer: Any, x: _Result) -> _Result:
        graph, values, weight = self.graph, layer(x.values), layer.weight
        bias = torch.zeros(layer.out_channels) if layer.bias is None else layer.bias
        enlarges, step = isinstance(layer, nn.ConvTranspose2d), _step_for(values)
        if enlarges:  # A 1 x 1 convolution for each of the four new cells.
            weight, bias = weight.permute(2, 3, 1, 0).flatten(0, 2)[..., None, None], bias.repeat(4)
        steps, spare = reach(weight).amax((1, 2, 3)) / _LEVELS, -len(weight) % OUTPUT_MULTIPLE
        parts = (weight / steps.view(-1, 1, 1, 1)).round(), steps, (bias / steps / x.step).round()
        counts, scales, offsets = (
            graph.constant(torch.cat([part, part[:spare]]), dtype)
            for part, dtype in zip(parts, (np.int8, np.float32, np.int32), strict=True)
        )
        inputs = x.name, *self.units(x.step), counts, scales, graph.constant(0, np.int8), *self.units(step), offsets
        geometry = {} if enlarges else {"pads": layer.padding * 2, "strides": layer.stride}
        name = graph.add("QLinearConv", *inputs, domain=CONTRIB, channels_last=1, **geometry)
        return _Result(interleave(graph, name, layer.out_channels) if enlarges else name, step, values)
