"""From a folder of scenes to a submission."""

import zipfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from burstfuse.challenge.layout import Scene, quantise, stack_mosaics, tiff_bytes
from burstfuse.challenge.look import Look
from burstfuse.core.burst import Burst
from burstfuse.core.symmetry import TURNS, Turn
from burstfuse.errors import InputError
from burstfuse.formats.write.target import atomically, check_writable, make_folder, write_bytes
from burstfuse.pipeline import fuse
from burstfuse.restore.features import PIXEL_PLANES
from burstfuse.restore.network import Network
from burstfuse.runtime.arrays import Array, Floats
from burstfuse.runtime.naming import named
from burstfuse.runtime.progress import tracked


def predict_scene(
    burst: Burst,
    network: Network | None,
    look: Look,
    *,
    ensemble: bool = False,
    best: bool = False,
    as_float: bool = False,
) -> Array:
    """Return the (H, W, 3) result, in 8 bits or, `as_float`, in float32 from 0 to 1.

    Args:
        network: None restores without one.
        look: Unused by a network that reads the mosaics, which has learned its own.
        ensemble: Average the network's answers over the eight flips and transpositions.
        best: Add the second pass.
    """
    if best and network and network.reads == "mosaics":
        raise InputError(f"{network.name} makes no merge for a second pass to refine; leave out {named('best', True)}.")
    if network and ensemble:
        network = _ensembled(network)
    if network and network.reads == "mosaics":
        image, is_linear = network.run(stack_mosaics(burst)).transpose(1, 2, 0), False
    else:
        image, is_linear = fuse(burst, fast=network is None, model=network, best=best).linear_srgb(), True
    if network and not np.isfinite(image).all():
        raise InputError(f"{network.name} gives NaN for {burst.frames[0].name}; use an earlier checkpoint.")
    display = look.apply(image) if is_linear else image
    return np.clip(display, 0, 1, dtype=np.float32) if as_float else quantise(display)


def from_bgr(network: Network | None) -> Network:
    """Return a network that gives RGB, for one that has learned OpenCV's order."""
    if network is None or network.reads != "mosaics":
        raise InputError(f"The merge always gives RGB; leave out {named('bgr', True)}.")
    return replace(network, run=lambda mosaics: network.run(mosaics)[::-1])


def save_results(scenes: Sequence[Scene], predict: Callable[[Burst], Array], output: Path, *, force: bool) -> None:
    """Write Scene-NNN-out.tif files into a folder or, if `output` ends in .zip, into a flat archive."""
    names = [f"{scene.name}-out.tif" for scene in scenes]
    results = (tiff_bytes(predict(scene.read())) for scene in tracked(scenes, "Predicting"))
    if output.suffix.lower() == ".zip":
        check_writable(output, force=force)
        with atomically(output, force=force) as file, zipfile.ZipFile(file, "w") as archive:
            for name, data in zip(names, results, strict=True):
                archive.writestr(name, data, zipfile.ZIP_DEFLATED, compresslevel=1)
        return
    make_folder(output)
    for name in names:
        check_writable(output / name, force=force)
    for name, data in zip(names, results, strict=True):
        write_bytes(output / name, data, force=force)


def _ensembled(network: Network) -> Network:
    def run(planes: Array) -> Array:
        return network.run(np.ascontiguousarray(planes.transpose(2, 0, 1))).transpose(1, 2, 0)

    def on_cells(cells: Array, turn: Turn) -> Array:
        return turn.inverse.apply_to_cells(run(turn.apply_to_cells(cells, PIXEL_PLANES)), 3)

    def on_residuals(cells: Array, turn: Turn) -> Array:
        from burstfuse.refine.features import ANSWER_LAYOUT, INPUT_LAYOUT, turned_order

        answer = run(turn.apply(cells).take(turned_order(turn, *INPUT_LAYOUT), 2))
        return turn.inverse.apply(answer).take(turned_order(turn.inverse, *ANSWER_LAYOUT), 2)

    def on_mosaics(mosaics: Array, turn: Turn) -> Array:
        # Mirroring about the edge pixel shifts the pattern without breaking it.
        y, x = turn.grbg_offset
        padded = np.pad(mosaics, ((y, y), (x, x), (0, 0)), "reflect")
        return turn.inverse.apply(run(turn.apply(padded)))[y:, x:][: mosaics.shape[0], : mosaics.shape[1]]

    def mean(planes: Floats) -> Floats:
        turned = {"merge": on_cells, "residuals": on_residuals, "mosaics": on_mosaics}[network.reads]
        image = np.ascontiguousarray(planes.transpose(1, 2, 0))
        return np.mean([turned(image, turn) for turn in TURNS], 0).transpose(2, 0, 1)

    return replace(network, run=mean)
