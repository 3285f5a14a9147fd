"""A comparison of networks as a table, a plot and side-by-side crops."""

import io
from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

import cv2
import numpy as np
from matplotlib.figure import Figure

from burstfuse.challenge.layout import Scene, find_pairs, quantise, read_rgb, read_truth
from burstfuse.challenge.look import Look
from burstfuse.formats.write.target import write_bytes
from burstfuse.lab.bench import Entry
from burstfuse.pipeline import fuse
from burstfuse.runtime.arrays import Array

COLUMNS = ("network", "steps", "PSNR", "SSIM", "parameters", "GFLOPs", "latency, s", "peak MB", "dB per s")
_CROP_PX, _CROP_ROWS = 64, 6


def table_rows(entries: Sequence[Entry]) -> list[list[str]]:
    return [
        [
            it.name,
            "-" if it.steps is None else f"{it.steps:,}",
            f"{it.psnr:.2f}",
            f"{it.ssim:.4f}",
            f"{it.parameters:,}",
            f"{it.flops / 1e9:,.0f}",
            f"{it.latency_s:.3g}",
            f"{it.memory_mb:,.0f}",
            f"{float(f'{it.psnr / it.latency_s:.3g}'):,g}",
        ]
        for it in entries
    ]


def write_report(entries: Sequence[Entry], scenes: Path, folder: Path, caption: str) -> None:
    """Write table.md, plot.png and crops.png."""
    lines = [f"| {' | '.join(row)} |" for row in (COLUMNS, ["---"] * len(COLUMNS), *table_rows(entries))]
    write_bytes(folder / "table.md", "\n".join([*lines, "", caption, ""]).encode(), force=True)
    for name, figure in (("plot.png", _plot(entries)), ("crops.png", _crops(entries, find_pairs(scenes), folder))):
        buffer = io.BytesIO()
        figure.savefig(buffer, format="png", dpi=100)
        write_bytes(folder / name, buffer.getvalue(), force=True)


def _plot(entries: Sequence[Entry]) -> Figure:
    figure = Figure((13, 3.8), layout="constrained")
    costs = {"latency_s": "Latency, s", "flops": "FLOPs", "parameters": "Parameters", "memory_mb": "Peak memory, MB"}
    panels = figure.subplots(1, len(costs), sharey=True)
    for axes, (field, label) in zip(panels, costs.items(), strict=True):
        for entry, marker in zip(entries, cycle("*osD^vPX<>h")):
            axes.scatter(getattr(entry, field), entry.psnr, 70, marker=marker, label=entry.name)
        axes.set(xscale="log", xlabel=label)
        axes.tick_params("x", which="minor", labelbottom=False)
        axes.grid(alpha=0.3)
    panels[0].set_ylabel("PSNR, dB")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
    return figure


def _crops(entries: Sequence[Entry], scenes: Sequence[Scene], folder: Path) -> Figure:
    results = [folder / entry.name / "results" for entry in entries]
    shown = [scene for scene in scenes if (results[0] / f"{scene.name}-out.tif").exists()][:_CROP_ROWS]
    titles = ["truth", "frame 0", *(entry.name for entry in entries)]
    figure = Figure((1.5 * len(titles), 1.5 * len(shown) + 0.3), layout="constrained")
    panels = figure.subplots(len(shown), len(titles), squeeze=False)
    for row, scene in zip(panels, shown, strict=True):
        truth = quantise(read_truth(scene, scene.read()))
        alone = fuse(Scene(scene.name, scene.frames[:1], None).read(), fast=True)
        outputs = (read_rgb(path / f"{scene.name}-out.tif") for path in results)
        window = _most_detailed(truth)
        for axes, image in zip(row, (truth, quantise(Look().apply(alone.linear_srgb())), *outputs), strict=True):
            axes.imshow(image[window], interpolation="nearest")
            axes.set_axis_off()
    for axes, title in zip(panels[0], titles, strict=True):
        axes.set_title(title, fontsize=10)
    return figure


def _most_detailed(image: Array) -> tuple[slice, slice]:
    side = min(_CROP_PX, *image.shape[:2])
    edges = np.abs(cv2.Laplacian(image[..., 1], cv2.CV_32F))
    detail = cv2.blur(edges, (side, side), anchor=(0, 0))[: image.shape[0] - side + 1, : image.shape[1] - side + 1]
    top, left = np.unravel_index(detail.argmax(), detail.shape)
    return slice(top, top + side), slice(left, left + side)
