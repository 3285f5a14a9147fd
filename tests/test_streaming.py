"""Bursts that are kept on disk, results that let go of their frames, and the accumulator's grid."""

import gc
import os
import shutil
import signal
import subprocess
import sys
import weakref
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import psutil
import pytest
from conftest import CLEAN, HANDHELD, NOISY, leaves, photograph, psnr, through_files

from burstfuse import InputError, OutputError, analyse, burst_from_arrays, fuse, read_burst
from burstfuse.core.tiles import Box
from burstfuse.merge.accumulator import merge_tile
from burstfuse.runtime import spool
from burstfuse.simulate import Handling


@pytest.fixture
def no_room(monkeypatch, tmp_path):
    """No frame fits in memory. Returns the folder for temporary files."""
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(spool, "frame_budget_bytes", lambda: 0)
    monkeypatch.setattr(spool, "_folder", lambda: str(folder))
    return folder


@pytest.mark.parametrize("bare", [False, True], ids=["DNG", "PNG"])
def test_a_spooled_burst_gives_the_same_result(card, tmp_path, request, bare):
    inputs, options = card, {}
    if bare:
        inputs, options = [tmp_path / f"{index}.png" for index in range(3)], {"cfa": "RGGB", "black": 512}
        for path, frame in zip(inputs, read_burst(card).frames, strict=True):
            cv2.imwrite(str(path), frame.samples[0])
    in_memory = fuse(read_burst(inputs, **options)).camera_rgb
    folder = request.getfixturevalue("no_room")
    burst = read_burst(inputs, **options)
    assert any(str(folder) in it.path for it in psutil.Process().memory_maps())
    assert np.array_equal(fuse(burst).camera_rgb, in_memory)


def test_spooled_frames_take_no_memory_once_they_are_read(tmp_path, no_room):
    # Linux maps 64 kB around each page that is read, so frames must be well larger than that.
    burst = through_files(tmp_path / "card", photograph(leaves((384, 512))).burst.frames)
    fuse(burst, fast=True)
    (mapping,) = (it for it in psutil.Process().memory_maps() if str(no_room) in it.path)
    assert mapping.rss < burst.frames[0].samples.nbytes * 2 < mapping.size


def test_a_user_s_own_mapping_keeps_its_changes(tmp_path):
    np.zeros((2, 64, 64), np.uint16).tofile(tmp_path / "frames")
    frames = np.memmap(tmp_path / "frames", np.uint16, "c", shape=(2, 64, 64))
    frames += 1000
    assert fuse(burst_from_arrays(frames, cfa="RGGB", white=4000)).camera_rgb == pytest.approx(0.25, abs=1e-3)
    assert (frames == 1000).all()


def test_a_kill_leaves_no_temporary_file(card, tmp_path):
    (folder := tmp_path / "temporary").mkdir()
    code = f"""
import os, signal, burstfuse.runtime.spool as spool, burstfuse
spool.frame_budget_bytes = lambda: 0
burst = burstfuse.read_burst({str(card)!r})
assert {str(folder)!r} in open("/proc/self/maps").read()
os.kill(os.getpid(), signal.SIGKILL)
"""
    assert (
        subprocess.run([sys.executable, "-c", code], env=os.environ | {"TMPDIR": folder}).returncode == -signal.SIGKILL
    )
    assert not list(folder.iterdir())


def test_a_full_disk_is_named(card, no_room, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(OutputError, match=r"temporary cannot hold .* set TMPDIR"):
        read_burst(card)


def test_a_disk_that_fills_while_frames_are_written_is_named(card, no_room, monkeypatch):
    opened = spool._open
    monkeypatch.setattr(spool, "_open", lambda size: (open("/dev/full", "wb", 0), opened(size)[1]))  # noqa: PTH123, SIM115
    with pytest.raises(OutputError, match="No space left"):
        read_burst(card)


def test_a_result_does_not_keep_its_frames():
    burst = photograph().burst
    samples, image = weakref.ref(burst.frames[0].samples), fuse(burst, fast=True)
    del burst
    gc.collect()
    assert samples() is None
    assert image.analysis.frames[1].frame.name == "frame 1"
    assert len(repr(image.analysis) + repr(image.analysis.frames[0])) < 120


def test_a_burst_has_up_to_1024_frames():
    simulation = photograph(leaves((48, 48)), (1,) * 1024, noise=NOISY)
    burst = simulation.burst
    image, few = fuse(burst, fast=True), fuse(replace(burst, frames=burst.frames[:4]), fast=True)
    assert image.usage.shares == pytest.approx([1 / 1024] * 1024, rel=0.5)
    assert psnr(image.camera_rgb, simulation.camera_rgb) > psnr(few.camera_rgb, simulation.camera_rgb)
    with pytest.raises(InputError, match="1 to 1024 frames"):
        replace(burst, frames=burst.frames + burst.frames[:1])


@pytest.mark.parametrize("scale", [1, 2, 3])
def test_samples_land_at_their_places_on_a_grid_of_any_scale(scale):
    y, x = np.mgrid[:128, :128]
    wave = lambda y, x: 0.3 + 0.2 * np.sin(y / 4) * np.cos(x / 5)  # noqa: E731
    scene = np.dstack([wave(y, x)] * 3)
    burst = photograph(
        scene, (1,) * 4, replace(HANDHELD, rotation_deg=0) if scale < 3 else Handling(), noise=CLEAN
    ).burst
    tile = merge_tile(analyse(burst).sources(burst), Box(32, 48, 64, 48), scale=scale)
    rows, columns = tile.grid.centres(tile.grid.box)
    assert tile.sums.shape == (3, 64 * scale, 48 * scale)
    assert np.abs(tile.sums.sum(0) / tile.weights.sum(0) - wave(rows[:, None], columns)).mean() < 0.002
