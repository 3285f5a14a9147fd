"""Parameters and FLOPs, counted as the challenge counts them, and what that count leaves out."""

import math
import warnings
from dataclasses import dataclass
from typing import Any

import torch
from fvcore.nn import FlopCountAnalysis
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from burstfuse.lab.examples import CELL_CHANNELS
from burstfuse.lab.networks import network_spec
from burstfuse.lab.networks.base import FRAMES
from burstfuse.options import DEFAULT_MODEL
from burstfuse.restore.network import Reads

SHAPE = (768, 1536)
LIMITS = {"2025": (30e6, 4e12), "2026": (5e6, 100e9)}
# Arithmetic operations per pixel, rounded up from a reading of the kernels' inner loops.
_ALIGN_PER_FRAME, _MERGE_PER_FRAME, _FEATURES_AND_LOOK = 100, 200, 700
_RESIDUALS_PER_FRAME, _SECOND_FEATURES = 650, 400


@dataclass(frozen=True, slots=True, kw_only=True)
class Budget:
    """One network's cost for one scene.

    Attributes:
        flops: fvcore's multiply-adds, the official figure.
        within: Whether the official figures meet each year's limits.
        uncounted_in_network: An estimate of elementwise work, reductions and FFTs, which fvcore counts as nothing.
        uncounted_before_network: An estimate of our own alignment, merge and features, for a network that needs them.
    """

    name: str
    parameters: int
    flops: int
    within: dict[str, bool]
    uncounted_in_network: int
    uncounted_before_network: int


def count_operations(network: nn.Module, reads: Reads, shape: tuple[int, int]) -> tuple[int, int]:
    """Run a scene of `shape`, and return fvcore's count and an estimate of what it misses."""
    height, width = shape
    sides = (FRAMES, height, width) if reads == "mosaics" else (CELL_CHANNELS[reads], height // 2, width // 2)
    example = torch.zeros(1, *sides)
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        analysis = FlopCountAnalysis(network, example).unsupported_ops_warnings(False).uncalled_modules_warnings(False)
        with _Uncounted() as uncounted:  # type: ignore[no-untyped-call]
            network(example)
        return int(analysis.total()), uncounted.operations


def measure_budget(name: str, shape: tuple[int, int] = SHAPE) -> Budget:
    """Return the cost of a scene whose sides are multiples of 64. A second pass's includes the default's first.

    On such sizes every count is a + b * height + c * area, so three small runs give it exactly. The term in the
    height is the extra column of a real FFT.
    """
    spec, (height, width) = network_spec(name), shape
    merges, network = spec.reads != "mosaics", spec.build().eval()
    runs = (count_operations(network, spec.reads, size) for size in ((64, 64), (128, 64), (64, 128)))
    rows, columns = height // 64, width // 64
    flops, uncounted = (
        one + (rows - 1) * (tall - one) + rows * (columns - 1) * (wide - one)
        for one, tall, wide in zip(*runs, strict=True)
    )
    parameters = sum(weight.numel() for weight in network.parameters())
    per_pixel = (FRAMES - 1) * _ALIGN_PER_FRAME + FRAMES * _MERGE_PER_FRAME + _FEATURES_AND_LOOK
    if spec.reads == "residuals":
        first = measure_budget(DEFAULT_MODEL, shape)
        parameters, flops = parameters + first.parameters, flops + first.flops
        uncounted += first.uncounted_in_network
        per_pixel += FRAMES * _RESIDUALS_PER_FRAME + _SECOND_FEATURES
    return Budget(
        name=name,
        parameters=parameters,
        flops=flops,
        within={year: parameters <= most[0] and flops <= most[1] for year, most in LIMITS.items()},
        uncounted_in_network=uncounted,
        uncounted_before_network=per_pixel * height * width if merges else 0,
    )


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
