"""Networks as ONNX files."""

import logging
import warnings

import numpy as np
import torch
from torch import nn

from burstfuse.errors import BurstfuseError
from burstfuse.lab.networks import network_spec
from burstfuse.lab.networks.base import FRAMES
from burstfuse.restore.features import CHANNELS
from burstfuse.restore.learned import CELL_MULTIPLE
from burstfuse.restore.network import FEATURES_KEY, FEATURES_VERSION, READS_KEY, load_onnx

_TOLERANCE = 2e-3  # Of the output's range: half an 8-bit step.


def export_onnx(name: str, network: nn.Module, shape: tuple[int, int]) -> tuple[bytes, float]:
    """Return the file's contents, and the most that its output differs from PyTorch's on a random input.

    Args:
        shape: The frames' size. A network that reads the merge takes any size instead.
    """
    reads, generator = network_spec(name).reads, torch.Generator().manual_seed(0)
    if reads == "merge":
        traced, checked = (torch.randn(1, CHANNELS, *sides, generator=generator) for sides in ((32, 48), (56, 40)))
        sizes = [{axis: CELL_MULTIPLE * torch.export.Dim(label, min=2) for axis, label in ((2, "h"), (3, "w"))}]
    else:
        traced = checked = torch.rand(1, FRAMES, *shape, generator=generator)
        sizes = None
    # The exporter talks of its own internals and of packages that we do not use.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            network, (traced,), dynamic_shapes=sizes, input_names=["input"], output_names=["output"], verbose=False
        )
        expected = network(checked)[0].numpy()
    assert program is not None
    model = program.model_proto
    # Stack traces would give away the paths of whoever exported the file.
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        part.ClearField("metadata_props")
    for key, value in {READS_KEY: reads, FEATURES_KEY: str(FEATURES_VERSION), "burstfuse.network": name}.items():
        model.metadata_props.add(key=key, value=value)
    data = model.SerializeToString()
    difference = float(np.abs(load_onnx(data, name).run(checked[0].numpy()) - expected).max())
    if not difference <= _TOLERANCE * max(float(np.abs(expected).max()), 1):
        raise BurstfuseError(f"{name} differs from PyTorch by {difference:.1e} in ONNX form; use its checkpoint.")
    return data, difference
