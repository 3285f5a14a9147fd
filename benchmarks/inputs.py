"""The speed benchmark's inputs, each simulated once into a folder."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
from timing import BURSTFUSE

from burstfuse.simulate import Handling, SensorSpec, Shoot, shoot
from burstfuse.simulate.files import save_frames
from burstfuse.simulate.scenes import dead_leaves

SHAPES = {1: (816, 1224), 5: (1824, 2742), 12: (3000, 4000), 26: (4164, 6240), 50: (5768, 8670)}


def burst(work, frames, megapixels, cfa="RGGB"):
    """Return the DNG files of a handheld bracket with a moving subject."""
    folder = work / f"{frames}x{megapixels}-{cfa}"
    if not folder.exists():
        rng, shape = np.random.default_rng([frames, megapixels]), SHAPES[megapixels]
        # One scene, mirrored out to the size, gives every burst the same detail per pixel.
        scene = dead_leaves(np.random.default_rng(0), SHAPES[1])
        scene = np.pad(
            scene, [*((0, side - have) for side, have in zip(shape, SHAPES[1], strict=True)), (0, 0)], "reflect"
        )
        handling = Handling(shift_px=15, rotation_deg=0.3, parallax_px=1, blur_px=2, subjects=1)
        settings = Shoot(exposures=((1, 0.25, 4) * frames)[:frames], sensor=SensorSpec(cfa=cfa), handling=handling)
        save_frames(shoot(scene, settings, rng).burst.frames, folder)
    return sorted(folder.iterdir())


def long_burst(work, rounds):
    """Return nine 12 MP frames, each under `rounds` names."""
    folder = work / f"long-{rounds}"
    if not folder.exists():
        folder.mkdir()
        for index, frame in enumerate(burst(work, 9, 12) * rounds):
            (folder / f"frame-{index}.dng").hardlink_to(frame)
    return folder


def copies(work, frames, count):
    """Return the files of `count` copies of a burst, which share one folder."""
    (folder := work / f"copies-{count}").mkdir(exist_ok=True)
    return [
        [Path(shutil.copy(frame, folder / f"{number}-{index}{frame.suffix}")) for index, frame in enumerate(frames)]
        for number in range(count)
    ]


def made(path, *words):
    """Return `path`, which ``burstfuse WORDS -o PATH`` writes."""
    if not path.exists():
        subprocess.run([BURSTFUSE, *map(str, words), "-o", path], check=True, capture_output=True)
    return path


def scenes(work, count):
    """Return a folder in the challenge's layout."""
    return made(work / f"scenes-{count}", "simulate", "--count", count, "--seed", 7)


def card(work, count):
    """Return a folder of bursts of all kinds."""
    return made(work / f"card-{count}", "simulate", "--preset", "wide", "--count", count, "--seed", 7)
