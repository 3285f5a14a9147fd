"""Networks as ONNX files."""

import logging
import warnings

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from burstfuse.errors import BurstfuseError
from burstfuse.lab.best_onnx import rounded_model, typical_features
from burstfuse.lab.int8_onnx import int8_model
from burstfuse.lab.networks import NetworkSpec, network_spec
from burstfuse.lab.networks.base import FRAMES
from burstfuse.lab.networks.best import Refiner
from burstfuse.lab.networks.int8 import OPERATIONS, Int8Restorer
from burstfuse.restore.features import CHANNELS
from burstfuse.restore.network import FEATURES_KEY, FEATURES_VERSIONS, READS_KEY, load_onnx

_TOLERANCE = 2e-3  # Of the output's range: half an 8-bit step.
# In 8 bits, one value that rounds the other way changes the rounding of all that follow from it.
# The shipped network differs by up to 5 counts of its last results, with a root mean square of 0.93.
_INT8_MOST_COUNTS, _INT8_RMS_COUNTS = 10, 1.5
_ROUNDED_RMS = 0.25  # In units of the second pass's answer, in which the error that it leaves is about 2.


def export_onnx(name: str, network: nn.Module, shape: tuple[int, int]) -> tuple[bytes, float]:
    """Return the file's contents, and the most that its output differs from PyTorch's on a trial input.

    Args:
        shape: The frames' size. A network of either pass of the merge takes any size instead.
    """
    spec, generator = network_spec(name), torch.Generator().manual_seed(0)
    reads, multiple = spec.reads, spec.tiling.cell_multiple
    if reads == "residuals":
        checked = typical_features()
    elif reads == "merge":
        checked = torch.randn(1, CHANNELS, 7 * multiple, 5 * multiple, generator=generator)
    else:
        checked = torch.rand(1, FRAMES, *shape, generator=generator)
    with torch.no_grad():
        if isinstance(network, Refiner):
            model = rounded_model(network, checked)
        else:
            model = int8_model(network) if isinstance(network, Int8Restorer) else _traced(network, checked, spec)
        expected = network(checked).numpy()
    facts = {READS_KEY: reads, FEATURES_KEY: str(FEATURES_VERSIONS[reads]), "burstfuse.network": name}
    for key, value in (facts | spec.tiling.metadata).items():
        model.metadata_props.add(key=key, value=value)
    data = model.SerializeToString()
    errors = np.abs(np.stack(list(map(load_onnx(data, name).run, checked.contiguous().numpy()))) - expected)
    difference = float(errors.max())
    if isinstance(network, Int8Restorer):
        counts = errors / max(operation.step for operation in OPERATIONS[-2:])
        agrees = counts.max() <= _INT8_MOST_COUNTS and np.sqrt(np.mean(counts**2)) <= _INT8_RMS_COUNTS
    elif isinstance(network, Refiner):
        agrees = np.sqrt(np.mean(errors**2)) <= _ROUNDED_RMS
    else:
        agrees = difference <= _TOLERANCE * max(float(np.abs(expected).max()), 1)
    if not agrees:
        raise BurstfuseError(f"{name} differs from PyTorch by {difference:.1e} in ONNX form; use its checkpoint.")
    return data, difference


def _traced(network: nn.Module, example: Tensor, spec: NetworkSpec) -> onnx.ModelProto:
    sizes, multiple = None, spec.tiling.cell_multiple
    if spec.reads == "merge":
        # Another size than the one that is checked, to show that the file takes any.
        example = example[..., : 4 * multiple, : 3 * multiple].contiguous()
        sizes = [{axis: multiple * torch.export.Dim(label, min=2) for axis, label in ((2, "h"), (3, "w"))}]
    # The exporter talks of its own internals and of packages that we do not use.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network, (example,), dynamic_shapes=sizes, input_names=["input"], output_names=["output"], verbose=False
        )
    assert program is not None
    model = program.model_proto
    # Stack traces would give away the paths of whoever exported the file.
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        part.ClearField("metadata_props")
    return model
