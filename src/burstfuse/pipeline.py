"""The stages in order: calibrate and align the burst, then merge and restore it tile by tile."""

from pathlib import Path

import numpy as np

from burstfuse.analysis import analyse
from burstfuse.burst import Burst
from burstfuse.errors import InputError
from burstfuse.image import FusedImage
from burstfuse.merge.tile import merge_tile
from burstfuse.parallel import parallel_map
from burstfuse.read.paths import PathLike
from burstfuse.render.highlights import repair_highlights
from burstfuse.restore import classic, learned
from burstfuse.restore.network import Network, load_onnx, shipped_network
from burstfuse.restore.roots import balancing_gains
from burstfuse.tiles import Box, split

# Tiles of this side stay in the cache. The network's are larger, because it pays more for their margins.
CLASSIC_TILE_PX, LEARNED_TILE_PX = 400, 640


def fuse(
    burst: Burst, *, reference: int | None = None, fast: bool = False, model: PathLike | Network | None = None
) -> FusedImage:
    """Merge a burst into one image.

    Args:
        reference: The frame whose moment and framing the result shows, counted from 0. By default a sharp,
            little-clipped one.
        fast: Restore without a network.
        model: An ONNX file from ``burstfuse export``, in place of the shipped network.
    """
    network = None if fast else _network(model)
    analysis = analyse(burst, reference=reference)
    sources = analysis.sources()
    frame = sources[0].frame
    gains = balancing_gains(analysis.mean_rgb)
    clip = max(sources, key=lambda source: source.ceiling).sensor.clip
    neutral = frame.camera.colour.neutral.astype(np.float32)
    camera_rgb = np.empty((3, *frame.shape), np.float32)

    def develop(core: Box) -> None:
        box = core.grown(learned.MARGIN_PX if network else classic.MARGIN_PX, frame.shape)
        tile = merge_tile(sources, box)
        rgb = learned.restore(tile, gains, network) if network else classic.restore(tile, gains)
        repair_highlights(rgb, tile.clipped, tile.ceiling, clip, neutral)
        camera_rgb[:, *core.slices] = rgb[:, *core.within(box).slices]

    parallel_map(develop, split(frame.shape, LEARNED_TILE_PX if network else CLASSIC_TILE_PX), "Merging")
    return FusedImage(camera_rgb=camera_rgb, analysis=analysis)


def _network(model: PathLike | Network | None) -> Network:
    if model is None:
        return shipped_network()
    network = model if isinstance(model, Network) else load_onnx(Path(model), str(model))
    if network.reads != "merge":
        raise InputError(f"{network.name} reads only the challenge's nine mosaics; use it with burstfuse predict.")
    return network
