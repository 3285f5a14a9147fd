import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import settings
from typer.testing import CliRunner

from burstfuse import read_burst
from burstfuse.calibrate.noise import NoiseModel
from burstfuse.cli import app
from burstfuse.core.colour import CameraColour
from burstfuse.simulate import Handling, SensorSpec, Shoot, shoot
from burstfuse.simulate.files import frame_dng, save_frames
from burstfuse.simulate.scenes import dead_leaves

if "PYTEST_XDIST_WORKER" in os.environ:  # PyTorch's threads would spin while they wait for another worker's core.
    os.environ["OMP_NUM_THREADS"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=15, database=None)
settings.load_profile("seeded")

HANDHELD = Handling(shift_px=6, rotation_deg=0.5)
CLEAN = NoiseModel(shot=2e-5, read_variance=1e-8)
WARM = CameraColour(neutral=np.array([0.5, 1, 1 / 1.4]))
BRACKET = (1, 0.25, 4)
NOISY = NoiseModel(shot=2e-3, read_variance=1e-5)


def leaves(shape=(192, 256), seed=0):
    """A scene with detail at every scale, from 0.02 to 0.8."""
    scene = dead_leaves(np.random.default_rng(seed), shape)
    return (0.02 + 0.78 * scene / scene.max()).astype(np.float32)


def flat(level, shape=(128, 128)):
    return np.ones((*shape, 3), np.float32) * np.float32(level)


def ramp(low, high):
    return flat(1, (96, 384)) * np.geomspace(low, high, 384, dtype=np.float32)[:, None]


def photograph(scene=None, exposures=(1, 1, 1), handling=None, *, reference=0, seed=0, margin_px=0, **sensor):
    settings = Shoot(
        exposures=exposures, reference=reference, handling=handling or Handling(), sensor=SensorSpec(**sensor)
    )
    return shoot(leaves() if scene is None else scene, settings, np.random.default_rng(seed), margin_px=margin_px)


def one_frame_each(scenes, exposures=None, **sensor):
    """Return a tripod burst that shows each scene once, and the first one's camera RGB."""
    exposures = exposures or [1] * len(scenes)
    shots = [
        photograph(scene * np.float32(exposure), (1,), seed=seed, **sensor)
        for seed, (scene, exposure) in enumerate(zip(scenes, exposures, strict=True))
    ]
    frames = (replace(shot.burst.frames[0], stated_exposure=it) for shot, it in zip(shots, exposures, strict=True))
    return replace(shots[0].burst, frames=tuple(frames)), shots[0].camera_rgb


def with_frames(burst, **changes):
    return replace(burst, frames=tuple(replace(frame, **changes) for frame in burst.frames))


def psnr(result, truth):
    """On square roots, so that shadows count."""
    return -10 * np.log10(np.mean((np.sqrt(np.maximum(result, 0)) - np.sqrt(truth)) ** 2))


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def through_files(folder, frames, *tags):
    """Save frames as DNG files, each with these extra tags, and read them back."""
    folder.mkdir(exist_ok=True)
    for index, frame in enumerate(frames):
        (folder / f"frame-{index}.dng").write_bytes(frame_dng(frame, *tags))
    return read_burst(folder)


def stored_radiance(path):
    """A DNG's raw data as tifffile reads them, in units of the reference's white."""
    with tifffile.TiffFile(path) as file:
        raw, stops = file.pages.first.pages[0], np.divide(*file.pages.first.tags[50730].value)
        return raw.asarray().astype(np.float32) / np.max(raw.tags[50717].value) * 2**stops


def invoke(*arguments):
    """Run a command in this process and return its stdout. Our errors come through as exceptions."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def command(*arguments, **options):
    """Run the real command."""
    line = [sys.executable, "-m", "burstfuse", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, check=False, **options)


@pytest.fixture(scope="session")
def real():
    """The folder of real camera files, which are not ours to distribute."""
    if not (folder := os.environ.get("BURSTFUSE_REAL_FILES")):
        pytest.skip("BURSTFUSE_REAL_FILES names no folder of real camera files")
    return Path(folder)


@pytest.fixture
def card(tmp_path):
    """A folder with a hand-held bracket of three DNG files."""
    save_frames(photograph(leaves((96, 128)), (1, 0.25, 4), HANDHELD).burst.frames, tmp_path / "card")
    return tmp_path / "card"


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """Four small scenes in the challenge's layout."""
    folder = tmp_path_factory.mktemp("scenes")
    invoke("simulate", "-o", folder, "--count", 4, "--size", "64x96")
    return folder
