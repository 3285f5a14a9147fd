"""Run a shipped network in whichever way is quicker on this processor."""

from collections.abc import Callable
from functools import cache, partial

from burstfuse.options import DEFAULT_MODEL
from burstfuse.restore.integer.graph import read_graph
from burstfuse.restore.integer.kernels import run
from burstfuse.restore.network import SHIPPED, SHIPPED_BEST, load_onnx
from burstfuse.runtime.arrays import Floats
from burstfuse.runtime.quads import IS_SUPPORTED


@cache
def runner(name: str) -> Callable[[Floats], Floats]:
    path = SHIPPED if name == DEFAULT_MODEL else SHIPPED_BEST
    return partial(run, read_graph(path)) if IS_SUPPORTED else load_onnx(path, name).run
