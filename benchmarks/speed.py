"""Time whole commands, and `fuse` from Python, beside HDRMerge in the same run.

    python benchmarks/speed.py [FOLDER...]

Each FOLDER holds one burst of camera files; two simulated bursts are always added. Each figure is the median of five
runs, taken in turn after one to warm up. Linux only; it needs `hdrmerge` and GNU `time`.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import burstfuse
from burstfuse.simulate import Handling, Shoot, shoot
from burstfuse.simulate.files import save_frames
from burstfuse.simulate.scenes import dead_leaves

RUNS = 5
SIMULATED = {"simulated-small": ((768, 1536), (1, 0.25, 4)), "simulated-large": ((3000, 4000), (1, 0.25, 4) * 3)}


def run(line):
    """Return a command's seconds and peak megabytes."""
    environment = os.environ | {"QT_QPA_PLATFORM": "offscreen"}
    started = time.perf_counter()
    done = subprocess.run(["time", "-f", "%M", *line], env=environment, check=True, capture_output=True, text=True)
    return time.perf_counter() - started, int(done.stderr.split()[-1]) * 1024 / 1e6


def call(paths, **options):
    started = time.perf_counter()
    burstfuse.fuse(burstfuse.read_burst(paths), **options)
    return time.perf_counter() - started, None


def measure(folder, scratch):
    frames = burstfuse.read_burst(folder).frames
    paths = [frame.path for frame in frames]
    merge = [sys.executable, "-m", "burstfuse", "merge", *paths, "--force", "-o"]
    jobs = {
        "HDRMerge, DNG": lambda: run(["hdrmerge", "-o", scratch / "peer.dng", *paths]),
        "`merge --fast`, DNG": lambda: run([*merge, scratch / "out.dng", "--fast"]),
        "`merge`, DNG": lambda: run([*merge, scratch / "out.dng"]),
        "`merge`, JPEG": lambda: run([*merge, scratch / "out.jpg"]),
        "Python: read and `fuse(fast=True)`": lambda: call(paths, fast=True),
        "Python: read and `fuse()`": lambda: call(paths),
    }
    rounds = [[job() for job in jobs.values()] for _ in range(1 + RUNS)][1:]
    seconds = [statistics.median(pair[0] for pair in column) for column in zip(*rounds, strict=True)]
    label = f"{folder.name}, {len(frames)} x {np.prod(frames[0].shape) / 1e6:.0f} MP"
    for name, taken, (_, memory) in zip(jobs, seconds, rounds[-1], strict=True):
        print(f"| {label} | {name} | {taken:.2f} | {taken / seconds[0]:.2f} | {f'{memory:.0f}' if memory else ''} |")
        label = ""


def main():
    print("| Burst | Job | Seconds | Of HDRMerge's | Peak MB |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        scratch, rng = Path(name), np.random.default_rng(0)
        for folder in sys.argv[1:]:
            measure(Path(folder), scratch)
        for label, (shape, exposures) in SIMULATED.items():
            settings = Shoot(exposures=exposures, handling=Handling(shift_px=15, rotation_deg=0.3, parallax_px=1))
            save_frames(shoot(dead_leaves(rng, shape), settings, rng).burst.frames, scratch / label)
            measure(scratch / label, scratch)


if __name__ == "__main__":
    main()
