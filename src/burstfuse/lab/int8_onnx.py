"""The 8-bit network as a graph of ONNX Runtime's integer kernels, and its weights back out of one.

The graph is written here because ONNX Runtime's own quantiser leaves the transposed convolutions, the gates and a head
of 12 channels outside its fast kernels. Tensors within it are unsigned, with channels last and zero at 128.
"""

import operator
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, fx, nn

from burstfuse.arrays import Array
from burstfuse.lab.networks.int8 import Int8Restorer, is_last_sum, operations, step_of, weight_steps
from burstfuse.restore.features import CHANNELS

_CONTRIB = "com.microsoft"
_LANES = 16  # The fast convolution needs a multiple of this many outputs.
_ANSWERS = 12


def int8_model(network: Int8Restorer) -> onnx.ModelProto:
    graph, names = _Graph(), dict[fx.Node, str]()

    def counts(node: fx.Node) -> list[str]:
        """Return the name of a result, of its step and of its zero."""
        step = 1 if node.op == "placeholder" else step_of(node)  # The features' steps are part of the weights.
        return [names[node], graph.constant(step, np.float32), graph.constant(128, np.uint8)]

    for node in operations().nodes:
        sources = node.all_input_nodes
        if node.op == "placeholder":
            steps, zeros = graph.constant(step_of(node), np.float32), graph.constant([128] * CHANNELS, np.uint8)
            names[node] = graph.add("Transpose", graph.add("QuantizeLinear", "input", steps, zeros), perm=(0, 2, 3, 1))
        elif node.op == "output":
            graph.nodes[-1].output[0] = "output"
        elif node.target == "tanh":
            names[node] = names[sources[0]]
        elif is_last_sum(node):
            span = [graph.constant([value], np.int64) for value in (0, _ANSWERS, 1)]
            parts = []
            for name, *units in map(counts, sources):
                planes = graph.add("Slice", graph.add("Transpose", name, perm=(0, 3, 1, 2)), *span)
                parts.append(graph.add("DequantizeLinear", planes, *units))
            graph.add("Add", *parts)
        else:
            names[node] = ""
            operands, result = [name for source in sources for name in counts(source)], counts(node)[1:]
            if node.op == "call_module":
                names[node] = _convolve(graph, network.get_submodule(str(node.target)), node, operands, result)
            else:
                kind = {operator.add: "QLinearAdd", operator.mul: "QLinearMul"}[node.target]
                names[node] = graph.add(kind, *operands, *result, domain=_CONTRIB)
    ports = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, (1, channels, "h", "w"))]
        for name, channels in (("input", CHANNELS), ("output", _ANSWERS))
    ]
    versions = [helper.make_opsetid("", 18), helper.make_opsetid(_CONTRIB, 1)]
    whole = helper.make_graph(graph.nodes, "default-int8", ports[0], ports[1], list(graph.constants.values()))
    return helper.make_model(whole, opset_imports=versions, ir_version=8)


def int8_weights(model: onnx.ModelProto) -> dict[str, Tensor]:
    """Return the state of the network that `int8_model` wrote."""
    stored = {entry.name: torch.tensor(numpy_helper.to_array(entry)) for entry in model.graph.initializer}
    network, state = Int8Restorer(), {}
    for node in (node for node in operations().nodes if node.op == "call_module"):
        layer, name = network.get_submodule(str(node.target)), node.target
        shape, unit = layer.get_parameter("weight").shape, step_of(node.all_input_nodes[0])
        steps, weight = stored[f"{name}.steps"], stored[f"{name}.weight"].float()
        weight, bias = weight * steps.view(-1, 1, 1, 1), stored[f"{name}.bias"] * steps * (1 if unit.ndim else unit)
        if isinstance(layer, nn.ConvTranspose2d):
            weight, bias = weight.view(2, 2, shape[1], shape[0]).permute(3, 2, 0, 1), bias.view(4, -1).mean(0)
        else:
            weight, bias = weight[: shape[0]] / (unit.view(1, -1, 1, 1) if unit.ndim else 1), bias[: shape[0]]
        state |= {f"{name}.weight": weight} | ({} if layer.bias is None else {f"{name}.bias": bias})
    return state


class _Graph:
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


def _convolve(graph: _Graph, layer: Any, node: fx.Node, operand: list[str], result: list[str]) -> str:
    unit, steps = step_of(node.all_input_nodes[0]), weight_steps(layer, node)
    weight = (layer.weight.detach() / steps).round()
    bias = torch.zeros(layer.out_channels) if layer.bias is None else layer.bias.detach()
    enlarges = isinstance(layer, nn.ConvTranspose2d)
    if enlarges:  # A 1 x 1 convolution for each of the four new cells.
        weight, steps = (part.permute(2, 3, 1, 0).flatten(0, 2)[..., None, None] for part in (weight, steps))
        bias = bias.repeat(4)
    steps = steps[:, 0, 0, 0] * (unit[0] if unit.ndim else 1)
    bias, spare = (bias / steps / (1 if unit.ndim else unit)).round(), -len(weight) % _LANES
    stored = [
        graph.constant(torch.cat([part, part[:spare]]), dtype, f"{node.target}.{name}")
        for name, part, dtype in (("weight", weight, np.int8), ("steps", steps, np.float32), ("bias", bias, np.int32))
    ]
    geometry = {} if enlarges else {"pads": layer.padding * 2, "strides": layer.stride}
    inputs = *operand, *stored[:2], graph.constant(0, np.int8), *result, stored[2]
    out = graph.add("QLinearConv", *inputs, domain=_CONTRIB, channels_last=1, **geometry)
    return _interleave(graph, out, layer.out_channels) if enlarges else out


def _interleave(graph: _Graph, cells: str, channels: int) -> str:
    """Turn (1, H, W, 4 * channels) into (1, 2H, 2W, channels). In a new shape, 0 keeps an axis as it is."""

    def reshaped(name: str, *shape: int) -> str:
        return graph.add("Reshape", name, graph.constant(shape, np.int64))

    rows = graph.add("Transpose", reshaped(cells, 0, 0, 0, 2, -1), perm=(0, 1, 3, 2, 4))
    image = reshaped(reshaped(rows, 0, 0, 0, -1, channels), 1, 1, -1, 0, 0)
    return graph.add("Squeeze", image, graph.constant([0], np.int64))
