"""Networks as ONNX files."""

import copy
import logging
import warnings

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from burstfuse.challenge.layout import stack_mosaics
from burstfuse.challenge.look import Look
from burstfuse.challenge.metrics import psnr
from burstfuse.challenge.predict import predict_scene
from burstfuse.errors import BurstfuseError
from burstfuse.lab.best_onnx import rounded_model, typical_features
from burstfuse.lab.int8_onnx import int8_model
from burstfuse.lab.networks import NETWORK_KEY, NetworkSpec, OwnSpec, network_spec
from burstfuse.lab.networks.best import Refiner
from burstfuse.lab.networks.int8 import OPERATIONS, Int8Restorer
from burstfuse.lab.user_code import explained
from burstfuse.lab.weights import as_network
from burstfuse.restore.features import CHANNELS
from burstfuse.restore.network import FEATURES_KEY, FEATURES_VERSIONS, READS_KEY, load_onnx
from burstfuse.simulate.dataset import SimulatedSet

_TRIAL_SHAPE = (128, 192)
_TOLERANCE = 2e-3  # Of the output's range: half an 8-bit step.
# In 8 bits, one value that rounds the other way changes the rounding of all that follow from it.
# The shipped network differs by up to 5 counts of its last results, with a root mean square of 0.93.
_INT8_MOST_COUNTS, _INT8_RMS_COUNTS = 10, 1.5
_ROUNDED_RMS = 0.25  # In units of the second pass's answer, in which the error that it leaves is about 2.


def export_onnx(name: str, network: nn.Module, shape: tuple[int, int]) -> tuple[bytes, float]:
    """Return the file's contents, and the PSNR in dB of its picture of a simulated burst against PyTorch's.

    Args:
        shape: The frames' size. A network of either pass of the merge takes any size instead.
    """
    spec, generator = network_spec(name), torch.Generator().manual_seed(0)
    reads, multiple = spec.reads, spec.tiling.cell_multiple
    burst = SimulatedSet(preset="ntire", shape=shape if reads == "mosaics" else _TRIAL_SHAPE).burst(0).burst
    if reads == "residuals":
        checked = typical_features()
    elif reads == "merge":
        checked = torch.randn(1, CHANNELS, 7 * multiple, 5 * multiple, generator=generator)
    else:
        checked = torch.from_numpy(stack_mosaics(burst))[None]
    is_own = isinstance(spec, OwnSpec)
    runner, name = (spec.runner(network), spec.builder) if is_own else (network, name)
    with torch.no_grad():
        expected = runner(checked).numpy()
        if is_own:
            with explained(f"{name} cannot be written as ONNX", "use its checkpoint"):
                model = _traced(runner, checked, spec)
        elif isinstance(network, Refiner):
            model = rounded_model(network, checked)
        else:
            model = int8_model(network) if isinstance(network, Int8Restorer) else _traced(network, checked, spec)
    facts = {READS_KEY: reads, FEATURES_KEY: str(FEATURES_VERSIONS[reads]), NETWORK_KEY: name}
    for key, value in (facts | spec.tiling.metadata).items():
        model.metadata_props.add(key=key, value=value)
    data = model.SerializeToString()
    exported = load_onnx(data, name)
    answers = np.stack(list(map(exported.run, checked.contiguous().numpy())))
    errors = np.abs(answers - expected)
    if isinstance(network, Int8Restorer):
        counts = errors / max(operation.step for operation in OPERATIONS[-2:])
        agrees = counts.max() <= _INT8_MOST_COUNTS and np.sqrt(np.mean(counts**2)) <= _INT8_RMS_COUNTS
    elif isinstance(network, Refiner):
        agrees = np.sqrt(np.mean(errors**2)) <= _ROUNDED_RMS
    else:
        agrees = errors.max() <= _TOLERANCE * max(float(np.abs(expected).max()), 1)
    if reads == "mosaics":
        agreement_db = psnr(answers, expected)
    else:
        both = exported, as_network(name, spec, copy.deepcopy(network))
        ours, theirs = (predict_scene(burst, it, Look(), as_float=True) for it in both)
        agreement_db = psnr(ours, theirs)
    if not agrees:
        raise BurstfuseError(
            f"{name} differs from PyTorch in ONNX form, and agrees to only {agreement_db:.1f} dB; use its checkpoint."
        )
    return data, agreement_db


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
