"""Time every command, and `fuse` from Python, beside the peers in the same run. It prints Markdown tables.

It needs Linux, the lab extra, py-spy, and Debian's hdrmerge, darktable and time.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import inputs
import numpy as np
from targets import hdrmerge, targets
from timing import burstfuse, commands, in_turn, row, table

from burstfuse.core.cfa import XTRANS_NAME
from burstfuse.formats.read.paths import expand_inputs

SIZES = (1, 1), (3, 1), (32, 1), (1, 12), (3, 12), (32, 12), (3, 26, XTRANS_NAME), (3, 50), (9, 50)
FORMATS = (
    "out.dng",
    "out.dng --dng mosaic",
    "out.dng --dng int16",
    "out.exr",
    "out.tif",
    "out.jpg",
    "out.jpg --ultrahdr",
    "out.png",
)


def _merges(*words):
    return {"fast": burstfuse("merge", *words, "--fast"), "default": burstfuse("merge", *words)}


def _cells(costs):
    return (f"{cost.seconds:.2f} s, {cost.megabytes:,.0f} MB" for cost in costs.values())


def sizes(given):
    table("Sizes, to DNG", "Simulated burst", "HDRMerge", "`--fast`", "Default")
    for size in SIZES:
        paths = inputs.burst(given.work, *size)
        costs = in_turn({"peer": commands(hdrmerge(paths)), **_merges(*paths, "-o", "out.dng")}, min(given.runs, 3))
        row(f"{size[0]} x {size[1]} MP{', X-Trans' if size[2:] else ''}", *_cells(costs))


def peers(given):
    table("The given burst, beside the peers", "Result", "Peer", "`--fast`", "Default")
    darktable = ["darktable-cli", "peer.dng", "peer.jpg", "--core", "--configdir", given.work / "darktable"]
    for words, after in (("out.dng --dng mosaic", []), ("out.jpg", [darktable])):
        jobs = {"peer": commands(hdrmerge(given.burst), *after), **_merges(*given.burst, "-o", *words.split())}
        row(f"`{words}`", *_cells(in_turn(jobs, given.runs)))


def long(given):
    table("Long bursts of 12 MP, to DNG", "Frames", "Default")
    for rounds in (1, 6, 12):
        job = burstfuse("merge", inputs.long_burst(given.work, rounds), "-o", "out.dng")
        row(9 * rounds, *_cells(in_turn({"default": job}, 1)))


def formats(given):
    table("Formats, from the given burst", "`-o`", "`--fast`", "Default")
    for words in FORMATS:
        row(f"`{words}`", *_cells(in_turn(_merges(*given.burst, "-o", *words.split()), min(given.runs, 3))))


def stages(given):
    table(
        "Stages, from Python to DNG", "Burst", "Call", "Import", "Read", "Analyse", "Merge and restore", "Save", "All"
    )
    bursts = {
        "Given": given.burst,
        "3 x 1 MP": inputs.burst(given.work, 3, 1),
        "9 x 12 MP": inputs.burst(given.work, 9, 12),
    }
    for name, paths in bursts.items():
        for label, flags in (("`fast=True`", ["--fast"]), ("default", [])):
            line = [
                sys.executable,
                Path(__file__).with_name("stages.py"),
                paths[0].parent,
                given.work / "out.dng",
                *flags,
            ]
            runs = [json.loads(subprocess.check_output(line)) for _ in range(min(given.runs, 3))]
            for state, seconds in zip(("cold", "warm"), np.median(runs, 0).tolist(), strict=True):
                row(name, f"{label}, {state}", *seconds, sum(seconds))


def others(given):
    work = given.work
    table("Other commands", "Command", "Small input", "Cost", "Large input", "Cost")

    def pair(name, small, large, words):
        """Time ``burstfuse NAME *words(size)``. `small` and `large` each hold a label and a size."""
        costs = in_turn({label: burstfuse(name, *words(size)) for label, size in (small, large)}, 1)
        row(f"`{name}`", *(cell for both in zip(costs, _cells(costs), strict=True) for cell in both))

    def results(count):
        return inputs.made(work / f"results-{count}", "predict", inputs.scenes(work, count))

    few, many = ("1 scene", 1), ("20 scenes", 20)
    pair("inspect", ("3 x 1 MP", (3, 1)), ("9 x 50 MP", (9, 50)), lambda size: inputs.burst(work, *size))
    pair("batch", ("1 burst of 1 MP", 1), ("20 bursts", 20), lambda count: [inputs.card(work, count), "-o", "out"])
    pair("simulate", few, many, lambda count: ["--count", count, "-o", "out"])
    pair("calibrate", few, many, lambda count: [inputs.scenes(work, count), "-o", "look.json"])
    pair("predict", few, many, lambda count: [inputs.scenes(work, count), "-o", "out.zip"])
    pair("score", few, many, lambda count: [results(count), inputs.scenes(work, count)])
    pair("budget", ("`default`", ["default"]), ("All eight", []), list)
    pair(
        "train",
        ("`unet-short`, 1 step", 1),
        ("20 steps", 20),
        lambda steps: ["unet-short", "--steps", steps, "-o", "out"],
    )
    for label, *words in (
        ("", "demo"),
        ("`default`", "export", "default", "-o", "out.onnx"),
        ("`default`, 3 s of training", "bench", "default", "--minutes", 0.05, "-o", "out"),
    ):
        row(f"`{words[0]}`", label, *_cells(in_turn({label: burstfuse(*words)}, 1)), "", "")


def main():
    parts = {part.__name__: part for part in (targets, peers, sizes, long, formats, stages, others)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("burst", type=Path, help="a folder with one real bracket")
    parser.add_argument("photo", type=Path, help="a photograph to simulate from")
    parser.add_argument("--simulator", type=Path, help="a peer, run as: python SIMULATOR make challenge OUT PHOTO")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--runs", type=int, default=5, help="for each median; slow rows take fewer")
    parser.add_argument("--work", type=Path, help="keep the simulated inputs (4 GB) here for the next run")
    given = parser.parse_args()
    given.burst, given.photo = expand_inputs([given.burst.resolve()]), given.photo.resolve()
    given.simulator = given.simulator and given.simulator.resolve()
    in_turn(_merges(*given.burst, "-o", "out.jpg"), 1)  # Compiles the kernels.
    with tempfile.TemporaryDirectory() as scratch:
        given.work = (given.work or Path(scratch)).resolve()
        given.work.mkdir(exist_ok=True)
        for name in given.only:
            parts[name](given)


if __name__ == "__main__":
    main()
