import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from resource import RLIMIT_FSIZE, setrlimit

import cv2
import numpy as np
import pytest
from conftest import command
from hypothesis import given
from hypothesis import strategies as st

from burstfuse.formats.write.dng import _predict_halves
from burstfuse.runtime.filters import around, box_mean
from burstfuse.runtime.jit import kernel
from burstfuse.runtime.lanes import doubled, evens, load, odds, runs, store, two_rows


@kernel
def loads(plane):
    out = np.empty((5, 16), np.float32)
    for row, lanes in enumerate((load(plane, (1, 3)), evens(plane, (1, 3)), odds(plane, (1, 3)))):
        store(out, (row, 0), lanes)
    store(out, (3, 0), doubled(plane, (1, 3)))
    store(out, (4, 0), two_rows(plane, (1, 3)))
    return out


@kernel
def neighbour_sums(plane):
    out = np.empty_like(plane)
    for y in range(len(plane)):
        for x in runs(0, plane.shape[1]):
            above, below, before, after = around(plane, y, x)
            store(out, (y, x), above + 2 * below + 3 * before + 4 * after)
    return out


@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
def test_lanes_load_what_slices_do(dtype):
    plane = np.random.default_rng(0).integers(65536, size=(3, 40)).astype(dtype)
    row = plane[1, 3:35]
    assert np.array_equal(loads(plane), [row[:16], row[::2], row[1::2], row[:8].repeat(2), plane[1:, 3:11].ravel()])


@given(st.integers(16, 70), st.integers(16, 70), st.sampled_from([3, 5, 13]))
def test_filters_agree_with_opencv_up_to_the_edges(height, width, side):
    plane = np.random.default_rng(0).random((height, width), np.float32)
    assert np.allclose(box_mean(plane, side), cv2.blur(plane, (side, side)), atol=1e-5)
    assert np.allclose(neighbour_sums(plane), cv2.filter2D(plane, -1, np.float32([[0, 1, 0], [3, 0, 4], [0, 2, 0]])))


def test_every_finite_half_is_stored_exactly():
    halves = np.arange(65536, dtype=np.uint16).view(np.float16)
    halves = halves[np.isfinite(halves)]
    out = np.empty((1, 2 * len(halves)), np.uint8)
    # Slightly off each half's value, so that it has to be rounded.
    _predict_halves(halves.astype(np.float32)[None] * np.float32(1 - 2**-14), 1, out)
    high, low = np.cumsum(out[0], dtype=np.uint8).reshape(2, -1).astype(np.uint16)
    assert np.array_equal(high << 8 | low, halves.view(np.uint16))


@pytest.fixture
def run_kernel(tmp_path):
    """Run a kernel whose helper takes a constant through two imports. Return its value, and if it was cached."""
    (tmp_path / "package").mkdir()
    sources = {
        "package/__init__": "",
        "package/deep": "VALUE = 1",
        "package/unrelated": "",
        "middle": "from package import (\n    deep,\n)\nVALUE = deep.VALUE",
        "part": "from burstfuse.runtime.jit import helper\nfrom middle import VALUE\n@helper\ndef part(): return VALUE",
        "whole": "from burstfuse.runtime.jit import kernel\nfrom part import part\n"
        "@kernel\ndef whole(): return part()\n"
        "print(whole(), len(whole.stats.cache_hits))",
    }
    for name, text in sources.items():
        (tmp_path / f"{name}.py").write_text(text)

    def run(**options):
        line, variables = [sys.executable, "-B", tmp_path / "whole.py"], {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return tuple(map(int, subprocess.check_output(line, env=os.environ | variables, **options).split()))

    assert run() == (1, False)
    return run


def test_a_cached_kernel_goes_stale_with_what_it_depends_on_and_nothing_else(tmp_path, run_kernel):
    (tmp_path / "package" / "unrelated.py").write_text("VALUE = 5")
    (tmp_path / "whole.py").touch()
    assert run_kernel() == (1, True)
    (tmp_path / "package" / "deep.py").write_text("VALUE = 2")
    assert run_kernel() == (2, False)
    (part := tmp_path / "part.py").write_text(part.read_text() + " + 1")
    assert run_kernel() == (3, False)


def test_the_first_run_gives_the_bytes_of_those_that_load_its_kernels(card, tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    for name in ("first.tif", "second.tif"):
        command("merge", card, "-o", tmp_path / name, env=environment).check_returncode()
    assert (tmp_path / "first.tif").read_bytes() == (tmp_path / "second.tif").read_bytes()


def test_a_damaged_cache_is_compiled_again(tmp_path, run_kernel):
    for pattern, damage in (
        ("*.nbi", lambda _: b""),
        ("*.nbc", lambda _: b""),
        ("*.nbc", lambda it: it.replace(b"ELF", b"elf")),
    ):
        (path,) = tmp_path.rglob(pattern)
        path.write_bytes(damage(path.read_bytes()))
        assert run_kernel() == (1, False)
    assert run_kernel() == (1, True)


def test_a_full_cache_disk_neither_stops_a_run_nor_brings_back_old_code(tmp_path, run_kernel):
    (tmp_path / "package" / "deep.py").write_text("VALUE = 2")
    # The second limit lets the index through, but not the code that it names.
    for size in (0, 2048):
        assert run_kernel(preexec_fn=partial(setrlimit, RLIMIT_FSIZE, (size, size))) == (2, False)
    assert run_kernel() == (2, False)


def test_no_kernel_leaves_its_arrays(tmp_path):
    """Kernels check no index, unless they are compiled with this variable."""
    script = """
from dataclasses import replace
import numpy as np
from burstfuse import analyse, fuse
from burstfuse.core.cfa import XTRANS_NAME
from conftest import NOISY, Handling, leaves, photograph

handling = Handling(shift_px=12, rotation_deg=2, parallax_px=1, subjects=2)
for cfa, shape in (("RGGB", (32, 32)), ("GBRG", (461, 203)), (XTRANS_NAME, (97, 131)), ("RGB", (45, 33))):
    burst = photograph(leaves(shape), (1, 0.25, 4), handling, cfa=cfa, noise=NOISY, bad_pixels=1e-3).burst
    for fast in (True, False):
        assert np.isfinite(fuse(burst, fast=fast).camera_rgb).all()
    found, fringes = analyse(burst), np.float32([[3, 1, 0.5, 0], [0] * 4, [-1, -1, 0, 0.5]])
    found = replace(found, frames=tuple(replace(it, fringes=fringes) for it in found.frames))
    assert np.isfinite(fuse(burst, fast=True, analysis=found).camera_rgb).all()
"""
    variables = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path), "PYTHONPATH": str(Path(__file__).parent)}
    subprocess.run([sys.executable, "-c", script], env=os.environ | variables, check=True)
