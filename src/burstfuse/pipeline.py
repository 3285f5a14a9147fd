"""The stages in order: calibrate and align the burst, then merge and restore it tile by tile."""

from dataclasses import replace

import numpy as np

from burstfuse.analysis import analyse
from burstfuse.burst import Burst
from burstfuse.errors import InputError
from burstfuse.image import FusedImage
from burstfuse.merge.tile import merge_tile
from burstfuse.merge.usage import Usage
from burstfuse.models import load_model
from burstfuse.parallel import parallel_map
from burstfuse.read.paths import PathLike
from burstfuse.render.highlights import Highlights
from burstfuse.render.lens import gains_within, undistort
from burstfuse.restore import classic, learned
from burstfuse.restore.monochrome import as_grey_rgb
from burstfuse.restore.network import Network
from burstfuse.restore.roots import balancing_gains
from burstfuse.settings import check_strengths
from burstfuse.tiles import Box, split

# The arrays of a tile of this side stay in the cache, and within what the allocator keeps for the next tile.
TILE_PX, MARGIN_PX = 448, 16


def fuse(
    burst: Burst,
    *,
    reference: int | None = None,
    fast: bool = False,
    model: PathLike | Network | None = None,
    denoise: float = 1.0,
    deghost: float = 1.0,
    align: bool = True,
) -> FusedImage:
    """Merge a burst into one image.

    Args:
        reference: The frame whose moment and framing the result shows, counted from 0. By default a sharp,
            little-clipped one.
        fast: Restore without a network.
        model: What `load_model` takes or returns, in place of the shipped network.
        denoise: From 0, which keeps all the grain that merging leaves, to 2.
        deghost: From 0, which blends whatever moves, to 2.
        align: False takes the frames as they lie.
    """
    check_strengths(denoise, deghost)
    network = None if fast else _network(model)
    analysis = analyse(burst, reference=reference, align=align)
    sources = analysis.sources()
    frame, camera = sources[0].frame, sources[0].frame.camera
    gains = balancing_gains(analysis.mean_rgb)
    clip = max(sources, key=lambda source: source.ceiling).sensor.clip
    highlights = Highlights(frame.shape, clip, camera.colour.neutral)
    camera_rgb, usage = np.empty((3, *frame.shape), np.float32), Usage.empty(len(sources), frame.shape)

    def develop(core: Box) -> None:
        box = core.grown(MARGIN_PX, frame.shape)
        tile = merge_tile(sources, box, deghost)
        if denoise > 1:
            tile = replace(tile, shot=tile.shot * denoise**2, read_variance=tile.read_variance * denoise**2)
        if camera.monochrome:
            tile = as_grey_rgb(tile)
        grain = max(1 - denoise, 0)
        rgb = learned.restore(tile, gains, network, grain) if network else classic.restore(tile, gains, grain)
        shading = None if camera.lens.gains is None else gains_within(camera.lens.gains, box, frame.shape)
        if tile.reference_sensor.floor:  # Taking off the floor's lift must not leave less than no light.
            np.maximum(rgb, 0, out=rgb)
        if camera.monochrome:
            rgb[:] = rgb.mean(0)
        else:
            highlights.note(tile, rgb, shading, core, box)
        if shading is not None:
            rgb *= shading
        camera_rgb[:, *core.slices] = rgb[:, *core.within(box).slices]
        usage.paste(tile.usage, core, box)

    parallel_map(develop, split(frame.shape, TILE_PX), "Merging")
    highlights.rebuild(camera_rgb)
    if camera.lens.warp is not None:
        undistort(camera_rgb, camera.lens.warp)
    return FusedImage(camera_rgb=camera_rgb, analysis=analysis, usage=usage)


def _network(model: PathLike | Network | None) -> Network:
    network = model if isinstance(model, Network) else load_model("default" if model is None else model)
    if network.reads != "merge":
        raise InputError(f"{network.name} reads only the challenge's nine mosaics; use it with burstfuse predict.")
    return network
