"""The stages in order: calibrate and align the burst, then merge and restore it tile by tile."""

import numpy as np

from burstfuse.analysis import analyse
from burstfuse.burst import Burst
from burstfuse.image import FusedImage
from burstfuse.merge.tile import merge_tile
from burstfuse.parallel import parallel_map
from burstfuse.render.highlights import repair_highlights
from burstfuse.restore import classic
from burstfuse.restore.roots import balancing_gains
from burstfuse.tiles import Box, split

TILE_PX = 400


def fuse(burst: Burst, *, reference: int | None = None, fast: bool = False) -> FusedImage:
    """Merge a burst into one image.

    Args:
        reference: The frame whose moment and framing the result shows, counted from 0. By default a sharp,
            little-clipped one.
        fast: Restore without a network. No network is shipped, so this is also what the default does.
    """
    analysis = analyse(burst, reference=reference)
    sources = analysis.sources()
    frame = sources[0].frame
    gains = balancing_gains(analysis.mean_rgb)
    clip = max(sources, key=lambda source: source.ceiling).sensor.clip
    neutral = frame.camera.colour.neutral.astype(np.float32)
    camera_rgb = np.empty((3, *frame.shape), np.float32)

    def develop(core: Box) -> None:
        box = core.grown(classic.MARGIN_PX, frame.shape)
        tile = merge_tile(sources, box)
        rgb = classic.restore(tile, gains)
        repair_highlights(rgb, tile.clipped, tile.ceiling, clip, neutral)
        camera_rgb[:, *core.slices] = rgb[:, *core.within(box).slices]

    parallel_map(develop, split(frame.shape, TILE_PX), "Merging")
    return FusedImage(camera_rgb=camera_rgb, analysis=analysis)
