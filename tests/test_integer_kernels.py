"""Our own 8-bit kernels, against ONNX Runtime as an independent reader of the same files."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from burstfuse import load_model
from burstfuse.restore import shipped
from burstfuse.restore.integer.graph import read_graph
from burstfuse.restore.integer.kernels import run
from burstfuse.restore.network import SHIPPED, SHIPPED_BEST, load_onnx
from burstfuse.runtime.quads import IS_SUPPORTED

on_x86 = pytest.mark.skipif(not IS_SUPPORTED, reason="ONNX Runtime runs the networks on this processor")
NETWORKS = {"default": (SHIPPED, 48), "best": (SHIPPED_BEST, 128)}


def features(channels, shape):
    return np.random.default_rng(shape).normal(0, 0.7, (channels, *shape)).astype(np.float32)


def assert_agrees(name, shape):
    """A count that rounds the other way changes the rounding of all that follow, so they agree only to about one."""
    path, channels = NETWORKS[name]
    graph, planes = read_graph(path), features(channels, shape)
    errors = (run(graph, planes) - load_onnx(path, name).run(planes)) / max(graph.outputs.values())
    for part in (errors, errors[:, [0, -1]], errors[:, :, [0, -1]]):
        assert np.sqrt(np.mean(part**2)) < 1.5
    assert abs(errors.mean()) < 0.05
    assert abs(errors).max() < 10


@on_x86
@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize("shape", [(16, 16), (24, 136), (72, 20), (60, 64)])
def test_they_give_what_onnx_runtime_gives(name, shape):
    assert_agrees(name, shape)


@on_x86
def test_they_do_on_avx2_too_and_stay_within_their_arrays(tmp_path):
    older = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma", "NUMBA_CACHE_DIR": str(tmp_path)}
    script = (
        "import test_integer_kernels as t; assert t.IS_SUPPORTED; [t.assert_agrees(it, (24, 40)) for it in t.NETWORKS]"
    )
    environment = os.environ | older | {"NUMBA_BOUNDSCHECK": "1"}
    subprocess.run([sys.executable, "-c", script], env=environment, cwd=Path(__file__).parent, check=True)


@on_x86
@pytest.mark.parametrize("shape", [(47, 16, 16), (48, 16, 18), (48, 8, 8), (48, 256)])
def test_features_of_the_wrong_shape_are_refused(shape):
    with pytest.raises(ValueError, match="do not fit"):
        run(read_graph(SHIPPED), np.zeros(shape, np.float32))


@pytest.mark.parametrize("name", NETWORKS)
def test_other_processors_get_onnx_runtime(monkeypatch, name):
    (path, channels), ours = NETWORKS[name], load_model(name)
    theirs, planes = load_onnx(path, name), features(channels, (16, 24))
    assert (ours.reads, ours.tiling) == (theirs.reads, theirs.tiling)
    monkeypatch.setattr(shipped, "IS_SUPPORTED", False)
    assert np.array_equal(shipped.runner.__wrapped__(name)(planes), theirs.run(planes))


@pytest.mark.parametrize("path", [SHIPPED, SHIPPED_BEST], ids=list(NETWORKS))
def test_no_pair_of_products_can_overflow_16_bits(path):
    """Without VNNI, x86 would saturate there."""
    for layer in read_graph(path).layers:
        assert 255 * abs(layer.weights.view(np.int8).reshape(-1, 2).sum(1)).max() < 2**15
