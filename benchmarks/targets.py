"""The speed targets, each beside what it is measured against."""

import math
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import inputs
import warm
from timing import burstfuse, call, commands, in_turn, row, table


def hdrmerge(paths):
    return ["hdrmerge", "--single", "-o", "peer.dng", *paths]  # Without --single, it skips a lone frame.


def _verdict(work, ours, against, most, unit="s"):
    digits = {"s": 2, "MB": 0}[unit]
    figures = (f"{figure:,.{digits}f} {unit}" for figure in (ours, against))
    row(work, *figures, f"{ours / against:.3g}", most, "yes" if ours <= most * against else "**no**")


def targets(given):
    table("Targets", "Work", "Ours", "Against", "Ratio", "At most", "Met")
    for part in (_peers, _card, _second_pass, _threads, _challenge_scene, _growth, _start, _training, _simulator):
        part(given)


def _peers(given):
    real, nine = given.burst, inputs.burst(given.work, 9, 12)
    darktable = ["darktable-cli", "peer.dng", "peer.jpg", "--core", "--configdir", given.work / "darktable"]
    jobs = {
        "DNG": burstfuse("merge", *real, "-o", "out.dng"),
        "mosaic": burstfuse("merge", *real, "--fast", "--dng", "mosaic", "-o", "out.dng"),
        "HDRMerge": commands(hdrmerge(real)),
        "JPEG": burstfuse("merge", *real, "-o", "out.jpg"),
        "darktable": commands(hdrmerge(real), darktable),
        "nine": burstfuse("merge", *nine, "-o", "out.dng"),
        "HDRMerge nine": commands(hdrmerge(nine)),
    }
    costs = in_turn(jobs, given.runs)
    seconds = {name: cost.seconds for name, cost in costs.items()}
    _verdict("Given burst to DNG; against HDRMerge", seconds["DNG"], seconds["HDRMerge"], 0.65)
    _verdict("Given burst, `--fast --dng mosaic`; against HDRMerge", seconds["mosaic"], seconds["HDRMerge"], 0.45)
    _verdict("Given burst to JPEG; against HDRMerge, then darktable", seconds["JPEG"], seconds["darktable"], 0.4)
    _verdict("9 x 12 MP to DNG; against HDRMerge", seconds["nine"], seconds["HDRMerge nine"], 0.6)
    _verdict("Its memory", costs["nine"].megabytes, 1000, 1, "MB")


def _card(given):
    bursts = inputs.copies(given.work, given.burst, 20)
    jobs = {
        "ours": burstfuse("batch", bursts[0][0].parent, "--frames", len(given.burst), "-o", "out"),
        "theirs": commands(*map(hdrmerge, bursts)),
    }
    ours, theirs = in_turn(jobs, 1).values()
    _verdict("A card of 20 such bursts to DNG; against HDRMerge on each", ours.seconds, theirs.seconds, 0.5)


def _second_pass(given):
    paths, flags = inputs.burst(given.work, 9, 12), ("", "--best", "--scale 2")
    jobs = {it: burstfuse("merge", *paths, "-o", "out.dng", *it.split()) for it in flags}
    in_turn({"compile": jobs["--scale 2"]}, 1)
    costs = in_turn(jobs, min(given.runs, 3))
    for flag, most in zip(flags[1:], (2.5, 3.5), strict=True):
        _verdict(f"9 x 12 MP, `{flag}`; against the default", costs[flag].seconds, costs[""].seconds, most)
        _verdict("Its memory", costs[flag].megabytes, 2000, 1, "MB")


def _threads(given):
    bursts = {
        "A challenge scene": (inputs.scenes(given.work, 1) / "*-in-*", 20, 0.05, 1.8),
        "9 x 12 MP": (inputs.burst(given.work, 9, 12)[0].parent, 3, 0.03, 1.9),
    }
    for name, (frames, runs, most_held, least_gain) in bursts.items():
        one, two = (warm.seconds(frames, runs, threads) for threads in (1, 2))
        _verdict(f"{name}, warm `fuse`: two threads; against one", two, one, round(1 / least_gain, 3))
        _verdict("Holding the GIL; against all, on one thread", one * warm.gil_share(frames, runs), one, most_held)


def _challenge_scene(given):
    import torch

    from burstfuse import load_model
    from burstfuse.challenge.layout import find_scenes, stack_mosaics
    from burstfuse.challenge.look import Look
    from burstfuse.challenge.predict import predict_scene
    from burstfuse.lab.networks import network_spec

    burst = find_scenes(inputs.scenes(given.work, 1))[0].read()
    # Channels last is its quickest layout.
    unet = network_spec("unet").build().eval().requires_grad_(False).to(memory_format=torch.channels_last)
    mosaics = torch.from_numpy(stack_mosaics(burst))[None].to(memory_format=torch.channels_last)
    jobs = {"ours": call(predict_scene, burst, load_model(), Look()), "unet": call(unet, mosaics)}
    in_turn(jobs, 1)
    ours, theirs = in_turn(jobs, given.runs).values()
    _verdict("One challenge scene, warm; against `unet`'s forward pass", ours.seconds, theirs.seconds, 0.04)


def _growth(given):
    sizes = (3, 5), (30, 5), (9, 5), (9, 50)
    jobs = {size: burstfuse("merge", *inputs.burst(given.work, *size), "-o", "out.dng") for size in sizes}
    costs = in_turn(jobs, min(given.runs, 3))
    # Frames take 2 bytes a pixel, and the result 12.
    spare = {
        size: cost.megabytes - (2 * size[0] + 12) * math.prod(inputs.SHAPES[size[1]]) / 1e6
        for size, cost in costs.items()
    }
    for work, large, small in (
        ("9 x 50 MP; against 9 x 5", (9, 50), (9, 5)),
        ("30 x 5 MP; against 3 x 5", (30, 5), (3, 5)),
    ):
        _verdict(work, costs[large].seconds, costs[small].seconds, 11)
        _verdict("Their memory beyond the frames and the result", spare[large], spare[small], 1.25, "MB")
    _verdict("9 x 50 MP, memory", costs[9, 50].megabytes, 3000, 1, "MB")


def _start(given):
    ours, bare = in_turn({"help": burstfuse("--help"), "bare": commands([sys.executable, "-c", ""])}, 9).values()
    limit = max(5 * bare.seconds, 0.2)
    _verdict(f"`--help`; against 0.2 s or five bare starts of {bare.seconds:.3f} s", ours.seconds, limit, 1)
    words = "merge", *given.burst, "-o", "out.jpg"
    cold, warm = in_turn({"cold": burstfuse(*words, NUMBA_CACHE_DIR="cache"), "warm": burstfuse(*words)}, 1).values()
    _verdict("The first run's extra time", cold.seconds - warm.seconds, 30, 1)


def _training(given):
    """Scale a short run's waits, for its examples and then for each batch, to the whole recipe."""
    from burstfuse.lab import run
    from burstfuse.lab.recipe import load_recipe
    from burstfuse.lab.sources import prepare_examples
    from burstfuse.lab.train import train

    # Where the processor lacks bfloat16, its slow steps would flatter the figure.
    whole, waits, reports = load_recipe("default", steps=100, precision="no", scenes=[given.photo]), [], []
    short = whole.model_copy(update={"data": whole.data.model_copy(update={"bursts": 140, "validation": 2})})

    def timed_batch(*arguments, untimed=run.random_batch):
        started = time.perf_counter()
        batch = untimed(*arguments)
        waits.append(time.perf_counter() - started)
        return batch

    with tempfile.TemporaryDirectory() as folder, patch.object(run, "random_batch", timed_batch):
        preparing = call(prepare_examples, short, Path(folder))().seconds * whole.data.bursts / short.data.bursts
        train(short, Path(folder), reports.append)
    _verdict("Training `default`: waiting for batches; against all its steps", sum(waits), reports[-1].seconds, 0.1)
    _verdict(
        "Preparing its examples, scaled to the recipe; against the run", preparing, preparing + 60 * whole.minutes, 0.1
    )


def _simulator(given):
    if given.simulator:
        jobs = {
            "ours": burstfuse("simulate", given.photo, "--count", 1, "-o", "out"),
            "theirs": commands([sys.executable, given.simulator, "make", "challenge", "out", given.photo]),
        }
        ours, theirs = in_turn(jobs, given.runs).values()
        _verdict("`simulate`, one scene; against the independent simulator", ours.seconds, theirs.seconds, 1)
