"""The 8-bit network as a graph of ONNX Runtime's integer kernels, and its weights back out of one.

The graph is written here because ONNX Runtime's own quantiser leaves the transposed convolutions, the gates and a head
of 12 channels outside its fast kernels. Tensors within it are unsigned, with channels last and zero at 128.
"""

from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

from burstfuse.lab.networks.int8 import FEATURE_STEPS, OPERATIONS, Int8Restorer
from burstfuse.restore.features import CHANNELS
from burstfuse.runtime.arrays import Array

CONTRIB = "com.microsoft"
OUTPUT_MULTIPLE = 16  # The fast convolution needs a multiple of this many outputs.
_ANSWERS = 12


def int8_model(network: Int8Restorer) -> onnx.ModelProto:
    graph = Graph()
    steps, zeros = graph.constant(FEATURE_STEPS, np.float32), graph.constant([128] * CHANNELS, np.uint8)
    features = graph.add("Transpose", graph.add("QuantizeLinear", "input", steps, zeros), perm=(0, 2, 3, 1))
    # Each result's name, with the names of its step and its zero.
    results = [(features, graph.constant(1, np.float32), zero := graph.constant(128, np.uint8))]
    for kind, sources, step in OPERATIONS:
        operands, units = [name for it in sources for name in results[it]], (graph.constant(step, np.float32), zero)
        if kind in ("add", "mul"):
            result = graph.add(f"QLinear{kind.title()}", *operands, *units, domain=CONTRIB)
        else:
            result = _convolve(graph, network, kind, _step_of(sources[0]), operands, units)
        results.append((result, *units))
    span, parts = [graph.constant([value], np.int64) for value in (0, _ANSWERS, 1)], []
    for name, *step_and_zero in results[-2:]:
        planes = graph.add("Slice", graph.add("Transpose", name, perm=(0, 3, 1, 2)), *span)
        parts.append(graph.add("DequantizeLinear", planes, *step_and_zero))
    graph.nodes.append(helper.make_node("Add", parts, ["output"]))
    return graph.model("default-int8", CHANNELS, _ANSWERS)


def int8_weights(model: onnx.ModelProto) -> dict[str, Tensor]:
    """Return the state of the network that `int8_model` wrote."""
    stored = {entry.name: torch.tensor(numpy_helper.to_array(entry)) for entry in model.graph.initializer}
    network, state = Int8Restorer(), {}
    for name, sources, _ in (it for it in OPERATIONS if it.kind not in ("add", "mul")):
        layer: Any = network.get_submodule(name)
        shape, steps = layer.weight.shape, stored[f"{name}.steps"]
        weight = stored[f"{name}.weight"] * steps.view(-1, 1, 1, 1)
        bias = stored[f"{name}.bias"] * steps * _step_of(sources[0])
        if isinstance(layer, nn.ConvTranspose2d):
            weight, bias = weight.view(2, 2, shape[1], shape[0]).permute(3, 2, 0, 1), bias.view(4, -1).mean(0)
        else:
            weight, bias = weight[: shape[0]], bias[: shape[0]]
        state[f"{name}.weight"] = weight if sources[0] else weight / torch.tensor(FEATURE_STEPS).view(1, -1, 1, 1)
        if layer.bias is not None:
            state[f"{name}.bias"] = bias
    return state


def _step_of(result: int) -> float:
    """The features' steps are part of the weights that read them."""
    return OPERATIONS[result - 1].step if result else 1.0


class Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, onnx.TensorProto] = {}

    def constant(self, value: Any, dtype: type, name: str | None = None) -> str:
        name = name or f"c{len(self.constants)}"
        array: Array = np.asarray(value).astype(dtype)
        self.constants[name] = numpy_helper.from_array(array, name)
        return name

    def add(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        return name

    def model(self, name: str, inputs: int, outputs: int) -> onnx.ModelProto:
        """Return the finished graph, whose ports have so many channels."""
        ports = [
            [helper.make_tensor_value_info(port, onnx.TensorProto.FLOAT, (1, channels, "h", "w"))]
            for port, channels in (("input", inputs), ("output", outputs))
        ]
        versions = [helper.make_opsetid("", 18), helper.make_opsetid(CONTRIB, 1)]
        whole = helper.make_graph(self.nodes, name, ports[0], ports[1], list(self.constants.values()))
        return helper.make_model(whole, opset_imports=versions, ir_version=8)


def _convolve(
    graph: Graph, network: Int8Restorer, name: str, unit: float, operand: list[str], result: tuple[str, str]
) -> str:
    layer: Any = network.get_submodule(name)
    steps = network.weight_steps(name)
    weight = (layer.weight.detach() / steps).round()
    bias = torch.zeros(layer.out_channels) if layer.bias is None else layer.bias.detach()
    enlarges = isinstance(layer, nn.ConvTranspose2d)
    if enlarges:  # A 1 x 1 convolution for each of the four new cells.
        weight, steps = (part.permute(2, 3, 1, 0).flatten(0, 2)[..., None, None] for part in (weight, steps))
        bias = bias.repeat(4)
    steps = steps[:, 0, 0, 0] * (FEATURE_STEPS[0] if steps.shape[1] > 1 else 1)
    bias, spare = (bias / steps / unit).round(), -len(weight) % OUTPUT_MULTIPLE
    stored = [
        graph.constant(torch.cat([part, part[:spare]]), dtype, f"{name}.{role}")
        for role, part, dtype in (("weight", weight, np.int8), ("steps", steps, np.float32), ("bias", bias, np.int32))
    ]
    geometry = {} if enlarges else {"pads": layer.padding * 2, "strides": layer.stride}
    inputs = *operand, *stored[:2], graph.constant(0, np.int8), *result, stored[2]
    out = graph.add("QLinearConv", *inputs, domain=CONTRIB, channels_last=1, **geometry)
    return interleave(graph, out, layer.out_channels) if enlarges else out


def interleave(graph: Graph, cells: str, channels: int) -> str:
    """Turn (1, H, W, 4 * channels) into (1, 2H, 2W, channels). In a new shape, 0 keeps an axis as it is."""

    def reshaped(name: str, *shape: int) -> str:
        return graph.add("Reshape", name, graph.constant(shape, np.int64))

    rows = graph.add("Transpose", reshaped(cells, 0, 0, 0, 2, -1), perm=(0, 1, 3, 2, 4))
    image = reshaped(reshaped(rows, 0, 0, 0, -1, channels), 1, 1, -1, 0, 0)
    return graph.add("Squeeze", image, graph.constant([0], np.int64))
