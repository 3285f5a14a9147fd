"""Parameters and FLOPs, counted as the challenge counts them, and what that count leaves out."""

import math
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from burstfuse.core.symmetry import TURNS
from burstfuse.lab.examples import input_shape
from burstfuse.lab.flop_counter import FlopCountAnalysis
from burstfuse.lab.networks import ALL, INT8, NETWORK_KEY, NetworkSpec, OwnSpec, network_spec
from burstfuse.lab.networks.base import FRAMES
from burstfuse.lab.onnx_budget import count_flops, count_parameters, read_graph
from burstfuse.lab.recipe import named_network
from burstfuse.lab.user_code import Source, explained
from burstfuse.lab.weights import read_weights
from burstfuse.options import DEFAULT_MODEL
from burstfuse.restore.models import load_model
from burstfuse.restore.network import Reads

SHAPE = (768, 1536)
LIMITS = {"2025": (30e6, 4e12), "2026": (5e6, 100e9)}
# Arithmetic operations per pixel, rounded up from a reading of the kernels' inner loops.
_ALIGN_PER_FRAME, _MERGE_PER_FRAME, _FEATURES_AND_LOOK = 100, 200, 700
_RESIDUALS_PER_FRAME, _SECOND_FEATURES = 650, 400


@dataclass(frozen=True, slots=True, kw_only=True)
class Budget:
    """The cost of one scene.

    Attributes:
        flops: fvcore's multiply-adds, the official figure.
        within: Whether the official figures meet each year's limits.
        uncounted_in_network: An estimate of elementwise work, reductions and FFTs, which fvcore counts as nothing.
            It is None where the figures were counted from an ONNX graph.
        uncounted_before_network: An estimate of our own alignment, merge and features, for a network that needs them.
        passes: 2 for a second pass, whose figures include the first's.
    """

    name: str
    parameters: int
    flops: int
    within: dict[str, bool]
    uncounted_in_network: int | None
    uncounted_before_network: int
    passes: int


class _Count(NamedTuple):
    """One run of one network."""

    reads: Reads
    parameters: int
    flops: int
    uncounted: int | None


def count_operations(network: nn.Module, reads: Reads, shape: tuple[int, int]) -> tuple[int, int]:
    """Run a scene of `shape`, and return fvcore's count and an estimate of what it misses."""
    example = torch.zeros(input_shape(reads, shape))
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        with _Uncounted() as uncounted:  # type: ignore[no-untyped-call]
            network(example)
        analysis = FlopCountAnalysis(network, example).unsupported_ops_warnings(False).uncalled_modules_warnings(False)
        return int(analysis.total()), uncounted.operations


def measure_budget(
    name: str, shape: tuple[int, int] = SHAPE, *, network: str | None = None, ensemble: bool = False
) -> Budget:
    """Return the cost of a scene whose sides are multiples of 64.

    Args:
        name: A network, a recipe's file, or trained weights in any form that `predict` takes.
        network: The code of weights that are for a user's own network.
        ensemble: Count the network eight times. The merge, and the pass before a second one, still run once.
    """
    count, runs = _count_named(name, network, shape), len(TURNS) if ensemble else 1
    parameters, flops, uncounted = count.parameters, runs * count.flops, count.uncounted and runs * count.uncounted
    per_pixel = (FRAMES - 1) * _ALIGN_PER_FRAME + FRAMES * _MERGE_PER_FRAME + _FEATURES_AND_LOOK
    if count.reads == "residuals":
        first = _count(network_spec(DEFAULT_MODEL), shape)
        parameters, flops = parameters + first.parameters, flops + first.flops
        uncounted = uncounted and uncounted + (first.uncounted or 0)
        per_pixel += FRAMES * _RESIDUALS_PER_FRAME + _SECOND_FEATURES
    return Budget(
        name=name,
        parameters=parameters,
        flops=flops,
        within={year: parameters <= most[0] and flops <= most[1] for year, most in LIMITS.items()},
        uncounted_in_network=uncounted,
        uncounted_before_network=0 if count.reads == "mosaics" else per_pixel * math.prod(shape),
        passes=2 if count.reads == "residuals" else 1,
    )


def _count_named(name: str, network: str | None, shape: tuple[int, int]) -> _Count:
    suffix = Path(name).suffix.lower()
    if name in ALL or Source.parse(name) or suffix == ".toml":
        return _count(network_spec(*named_network(name)), shape)
    if suffix != ".onnx":
        weights = read_weights(name, finished=False, network=network)
        weights.build(name)  # Refuses weights that do not fit what is counted.
        return _count(_counted_as(weights.network, weights.options), shape)
    reads, model = load_model(name).reads, read_graph(Path(name))
    if (built_in := {it.key: it.value for it in model.metadata_props}.get(NETWORK_KEY)) in ALL:
        return _count(_counted_as(built_in), shape)  # Our integer graphs have padded weights.
    return _Count(reads, count_parameters(model), count_flops(model, input_shape(reads, shape), name), None)


def _counted_as(name: str, options: dict[str, Any] | None = None) -> NetworkSpec:
    """The 8-bit network only imitates rounding in PyTorch, which is no part of its cost."""
    return network_spec(DEFAULT_MODEL if name == INT8 else name, options)


def _count(spec: NetworkSpec, shape: tuple[int, int]) -> _Count:
    """Count a user's network at full size, as the kit does, since nothing is known of how its cost grows.

    For the others every count is a + b * height + c * area, so three small runs give it exactly. The term in the
    height is the extra column of a real FFT.
    """
    network = spec.build().eval()
    if isinstance(spec, OwnSpec):
        with explained(f"{spec.builder} cannot be traced by fvcore", "correct it"):
            flops, uncounted = count_operations(spec.runner(network), spec.reads, shape)
    else:
        runs = (count_operations(network, spec.reads, size) for size in ((64, 64), (128, 64), (64, 128)))
        rows, columns = shape[0] // 64, shape[1] // 64
        flops, uncounted = (
            one + (rows - 1) * (tall - one) + rows * (columns - 1) * (wide - one)
            for one, tall, wide in zip(*runs, strict=True)
        )
    return _Count(spec.reads, sum(weight.numel() for weight in network.parameters()), flops, uncounted)


class _Uncounted(TorchDispatchMode):
    """Counts one operation per element of pointwise work and reductions, and N log2 N for an FFT."""

    operations = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        name = func.overloadpacket.__name__
        if name.startswith("_fft"):
            signal = max(args[0], result, key=torch.numel)
            self.operations += int(signal.numel() * math.log2(math.prod(signal.shape[axis] for axis in args[1])))
        elif torch.Tag.pointwise in func.tags and name != "clone":
            self.operations += result.numel()
        elif torch.Tag.reduction in func.tags or any(word in name for word in ("softmax", "cumsum", "pool2d")):
            self.operations += args[0].numel()
        return result
