"""Damage simulated inputs in seeded ways, and check that each gives a result or a one-line error.

    python benchmarks/fuzz.py [TRIALS]

Each trial may take 20 s, and the process 8 GB of address space. Linux only.
"""

import faulthandler
import logging
import os
import resource
import sys
import tempfile
import warnings
from collections import Counter
from dataclasses import replace
from pathlib import Path

import imagecodecs
import numpy as np
from typer.testing import CliRunner

from burstfuse import BurstfuseError
from burstfuse.challenge.layout import tiff_bytes
from burstfuse.cli import app
from burstfuse.core.burst import Camera
from burstfuse.core.cfa import XTRANS_NAME
from burstfuse.simulate import Handling, SensorSpec, Shoot, shoot
from burstfuse.simulate.files import frame_dng
from burstfuse.simulate.scenes import dead_leaves


def originals(rng):
    """Return pairs of frames as files, each with its suffix and the options that it needs."""
    kinds = []
    for cfa in (XTRANS_NAME, "RGB", "RGGB"):
        settings = Shoot(exposures=(1, 4), sensor=SensorSpec(cfa=cfa), handling=Handling(shift_px=3))
        frames = shoot(dead_leaves(rng, (66, 96)), settings, rng).burst.frames
        frames = [replace(it, iso=100, camera=Camera(model="One", crop=(2, 2, 60, 90))) for it in frames]
        kinds.append(("dng", [frame_dng(frame) for frame in frames], []))
    mosaics = [frame.samples[0] for frame in frames]
    kinds.append(("png", list(map(imagecodecs.png_encode, mosaics)), ["--cfa", "RGGB"]))
    kinds.append(("tif", [tiff_bytes(np.float32(mosaic / 16383)) for mosaic in mosaics], ["--cfa", "RGGB"]))
    return kinds


def damaged(data, rng):
    data = np.frombuffer(data, np.uint8).copy()
    if rng.random() < 0.15:
        return data[: rng.integers(len(data))]
    # Most bytes are pixels; the headers lie at either end.
    places = rng.integers(-800, 250, rng.integers(1, 9)) if rng.random() < 0.85 else rng.integers(0, len(data), 200)
    data[places] = rng.choice([0, 255, *rng.integers(0, 256, 4)], len(places))
    return data


def trial(number, kinds, folder):
    rng = np.random.default_rng(number)
    suffix, (first, second), options = kinds[number % len(kinds)]
    (folder / f"a.{suffix}").write_bytes(damaged(first, rng))
    if rng.random() < 0.5:
        (folder / f"b.{suffix}").write_bytes(second)
    inputs = sorted(folder.iterdir())
    output = folder / f"out.{rng.choice(['dng', 'jpg', 'exr'])}"
    line = ["merge", *map(str, inputs), "-o", str(output), *options, *["--fast"] * (number % 2)]
    error = CliRunner().invoke(app, line).exception
    if sorted(folder.iterdir()) != inputs + [output] * (error is None):
        return "FAULT: a partial file"
    if error is None or (isinstance(error, BurstfuseError) and str(folder) in str(error)):
        return "refused" if error else "merged"
    return f"FAULT: {error!r}"


def main():
    resource.setrlimit(resource.RLIMIT_AS, (8 * 2**30,) * 2)
    warnings.simplefilter("error", RuntimeWarning)
    logging.disable()
    kinds, outcomes, log = originals(np.random.default_rng(0)), Counter(), os.dup(2)
    faulthandler.enable(log)
    for number in range(int(sys.argv[1]) if len(sys.argv) > 1 else 1000):
        # The first trials also compile.
        faulthandler.dump_traceback_later(20 if number > 20 else 120, exit=True, file=log)
        with tempfile.TemporaryDirectory() as folder:
            outcome = trial(number, kinds, Path(folder))
        outcomes[outcome.split(":")[0]] += 1
        if outcome.startswith("FAULT"):
            print(number, outcome, flush=True)
    print(dict(outcomes))
    sys.exit(outcomes["FAULT"] > 0)


if __name__ == "__main__":
    main()
