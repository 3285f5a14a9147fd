"""What fvcore would count of a network that is there only as an ONNX file."""

import json
import math
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from burstfuse.errors import InputError
from burstfuse.runtime.parallel import core_count

Shape = list[int]
_WEIGHT_TYPES = (*(getattr(TensorProto, name) for name in ("FLOAT", "FLOAT16", "BFLOAT16", "DOUBLE", "INT8", "UINT8")),)
# For each value of the result. GlobalAveragePool has one for each of its input.
_PER_RESULT = {"GridSample": 4, "LayerNormalization": 5, "InstanceNormalization": 5, "BatchNormalization": 2}
_RESIZE = {b"nearest": 1, b"linear": 4}


def read_graph(path: Path) -> onnx.ModelProto:
    try:
        return onnx.load(path)
    except Exception as error:  # Protobuf's errors, and those about weights in other files.
        raise InputError(f"{path} is missing, damaged or not an ONNX file; export it again.") from error


def count_parameters(model: onnx.ModelProto) -> int:
    """Return the number of stored weights. Single numbers are taken for constants."""
    inline = [it.t for node in model.graph.node for it in node.attribute if it.HasField("t")]
    return sum(
        math.prod(it.dims) for it in (*model.graph.initializer, *inline) if it.dims and it.data_type in _WEIGHT_TYPES
    )


def count_flops(model: onnx.ModelProto, shape: tuple[int, ...], name: str) -> int:
    """Run an input of `shape`, and count from the shapes that each operation meets. The graph's nodes are renamed."""
    nodes = {f"node{number}": node for number, node in enumerate(model.graph.node)}
    for label, node in nodes.items():
        node.name = label
    total = 0
    for event in _profile(model, shape, name):
        facts = event.get("args", {})
        if "input_type_shape" in facts:
            inputs, outputs = (
                [next(iter(it.values())) for it in facts[f"{end}_type_shape"]] for end in ("input", "output")
            )
            known = nodes.get(event["name"].removesuffix("_kernel_time"), onnx.NodeProto())
            attributes = {it.name: helper.get_attribute_value(it) for it in known.attribute}
            total += _multiply_adds(facts["op_name"], attributes, inputs, math.prod(outputs[0]) if outputs else 0)
    return total


def _profile(model: onnx.ModelProto, shape: tuple[int, ...], name: str) -> list[dict[str, Any]]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads, options.enable_profiling = 4, core_count(), True
    # Each operation must run as it is written, with its weights in sight.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.disable_prepacking", "1")
    with tempfile.TemporaryDirectory() as folder:
        options.profile_file_prefix = str(Path(folder, "profile"))
        try:
            session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
            port = next(it for it in model.graph.input if it.name == session.get_inputs()[0].name)
            session.run(
                None, {port.name: np.zeros(shape, helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type))}
            )
        except Exception as error:  # Its errors share no base class.
            raise InputError(f"{name} does not run on {shape}; export it for the challenge's 768x1536.") from error
        return json.loads(Path(session.end_profiling()).read_bytes())


def _multiply_adds(kind: str, attributes: dict[str, Any], inputs: list[Shape], results: int) -> int:
    match kind:
        case "Conv" | "ConvInteger" | "DeformConv":
            return results * math.prod(inputs[1][1:])
        case "QLinearConv":
            return results * math.prod(inputs[3][1:])
        case "ConvTranspose":
            return math.prod(inputs[0]) * math.prod(inputs[1][1:])
        case "MatMul" | "MatMulInteger" | "QLinearMatMul":
            return results * inputs[0][-1]
        case "Gemm":
            return results * inputs[0][0 if attributes.get("transA") else 1]
        case "Einsum" if "equation" in attributes:
            return _einsum(attributes["equation"].decode(), inputs)
        case "Resize":
            return results * _RESIZE.get(attributes.get("mode", b"nearest"), 0)
        case "GlobalAveragePool":
            return math.prod(inputs[0])
    return results * _PER_RESULT.get(kind, 0)


def _einsum(equation: str, inputs: list[Shape]) -> int:
    """Return the product of the lengths of all different axes."""
    lengths: dict[str, int] = {}
    for term, shape in zip(equation.replace(" ", "").partition("->")[0].split(","), inputs, strict=True):
        before, _, after = term.partition("...")
        unnamed = map(str, range(len(shape) - len(before) - len(after), 0, -1))
        for axis, length in zip((*before, *unnamed, *after), shape, strict=True):
            lengths[axis] = max(length, lengths.get(axis, 1))
    return math.prod(lengths.values()) if len(inputs) > 1 else 0
