"""The stages in order: calibrate and align the burst, merge, restore and refine it by tiles, and correct the lens."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from burstfuse.align.source import Source
from burstfuse.analysis.result import Analysis
from burstfuse.analysis.steps import analyse
from burstfuse.core.burst import Burst
from burstfuse.core.grid import Grid
from burstfuse.core.tiles import GRID_PX, Box, split
from burstfuse.errors import InputError
from burstfuse.image.fused import FusedImage
from burstfuse.merge.accumulator import merge_tile
from burstfuse.merge.tile import MergedTile, Restored
from burstfuse.merge.usage import Usage
from burstfuse.options import Options
from burstfuse.refine.enlargement import Enlargement, doubled_grey, with_enlargement_note
from burstfuse.render.draft import draft
from burstfuse.render.framing import needed_box, output_grid
from burstfuse.render.highlights import Highlights
from burstfuse.render.lens import gains_within, undistorted
from burstfuse.render.resample import resampled
from burstfuse.restore import classic, learned
from burstfuse.restore.models import Networks, merge_networks
from burstfuse.restore.monochrome import as_grey
from burstfuse.restore.roots import balancing_gains
from burstfuse.runtime.arrays import Floats
from burstfuse.runtime.naming import named
from burstfuse.runtime.parallel import parallel_map

# The arrays of a tile of this side stay in the cache, and within what the allocator keeps for the next tile.
TILE_PX = 448
# What merging and classic restoration need around a tile. A network may declare more.
MARGIN_PX = 16

Restore = Callable[[MergedTile], Restored]


def fuse(
    burst: Burst,
    options: Options | None = None,
    *,
    analysis: Analysis | None = None,
    region: Sequence[int] | None = None,
    preview: int | None = None,
    **changes: Any,
) -> FusedImage:
    """Merge a burst into one image. To follow or cancel the work, see `watch`.

    Args:
        analysis: What `analyse` or an earlier merge found for this burst, so that it is not aligned again.
        region: Merge only this (top, left, height, width), in sensor pixels.
        preview: Skip restoration, and reduce the image this many times along each side.
        changes: Fields of `Options`, as in ``fuse(burst, fast=True)``.

    Raises:
        InputError: An argument is out of range, or does not suit the burst.
    """
    options = replace(options or Options(), **changes)
    grid = output_grid(burst.frames[0], region, preview, int(options.scale))
    networks = Networks() if preview else merge_networks(options)
    if networks.second and burst.frames[0].development:
        raise InputError(
            f"{burst.frames[0].name} is a developed picture, and the second pass needs raw samples; "
            f"leave out {named('best')} and {named('scale')}."
        )
    if analysis is None:
        analysis = analyse(
            burst, reference=options.reference, align=options.align, defringe=options.defringe, moving=options.moving
        )
    else:
        _check_reusable(analysis, burst, options)
    frame, sources = burst.frames[analysis.reference], analysis.sources(burst)

    needed = needed_box(frame, grid)
    restore = _drafter(frame.period) if preview else _restorer(analysis, sources, networks, options)
    margin_px = max([MARGIN_PX, *(network.tiling.margin_px for network in networks if network)])
    enlargement = Enlargement(needed, frame.shape) if grid.scale > 1 else None
    camera_rgb, usage = _merge_tiles(sources, needed, margin_px, options.deghost, restore, enlargement)

    merged_on = enlargement.grid if enlargement else Grid.over(needed, frame.shape)
    if frame.camera.lens.warp is not None:
        camera_rgb, merged_on = undistorted(camera_rgb, merged_on, grid.area, frame.camera.lens.warp)
    return FusedImage(
        camera_rgb=resampled(camera_rgb, merged_on, grid),
        grid=grid,
        camera=frame.camera,
        cfa=frame.cfa,
        headroom=_headroom(sources),
        analysis=with_enlargement_note(analysis, grid.scale),
        usage=usage,
        usage_grid=Grid(origin=needed[:2], shape=usage.rejected.shape, scale=1 / GRID_PX, sensor_shape=frame.shape),
    )


def _merge_tiles(
    sources: Sequence[Source],
    needed: Box,
    margin_px: int,
    deghost: float,
    restore: Restore,
    enlargement: Enlargement | None,
) -> tuple[Floats, Usage]:
    """Return the radiance of a box of the sensor or of its enlargement, with shading and highlights corrected."""
    frame, camera, shape = sources[0].frame, sources[0].frame.camera, (needed.height, needed.width)
    grid = Grid.over(needed, frame.shape)
    clip = max(sources, key=lambda source: source.ceiling).sensor.clip
    highlights = Highlights(shape, clip, camera.colour.neutral)
    camera_rgb = np.empty((3, *shape), np.float32)

    def develop(core: Box) -> tuple[Box, Usage]:
        on_sensor = core.out_of(needed).grown(margin_px, frame.shape)
        box = on_sensor.within(needed)
        tile = merge_tile(sources, on_sensor, deghost)
        rgb, tally, doubled = restore(tile)
        shading = None if camera.lens.gains is None else gains_within(camera.lens.gains, grid, box)
        if tile.reference_sensor.floor:  # Sinking the samples that it cut must not leave less than no light.
            for image in [rgb] if doubled is None else [rgb, doubled]:
                if image.min() < 0:
                    np.maximum(image, 0, out=image)
        if camera.monochrome:
            grey = as_grey(rgb, tile)
            if doubled is not None:
                doubled[:] = doubled_grey(doubled, rgb, grey)
            rgb[:] = grey
        else:
            highlights.note(tile, rgb, shading, core, box)
        if shading is not None:
            rgb *= shading
        camera_rgb[:, *core.slices] = rgb[:, *core.within(box).slices]
        if enlargement and doubled is not None:
            enlargement.place(doubled, shading, core, box)
        return core, tally.usage(core.within(box))

    usage = Usage.joined(parallel_map(develop, split(shape, TILE_PX), "Merging"), shape)
    if enlargement:
        enlargement.follow(highlights.rebuild, camera_rgb)
        return enlargement.camera_rgb, usage
    highlights.rebuild(camera_rgb)
    return camera_rgb, usage


def _drafter(period: int) -> Restore:
    return lambda tile: Restored(draft(tile, period), tile.tally)


def _restorer(analysis: Analysis, sources: Sequence[Source], networks: Networks, options: Options) -> Restore:
    """Above 1, `denoise` overstates the noise. Below 1, it puts some of the grain back."""
    gains, grain = balancing_gains(analysis.mean_rgb), max(1 - options.denoise, 0)
    (first, second), second_pass = networks, None
    if second:  # Imported only now, so that other merges do not load its kernels.
        from burstfuse.refine.features import Domain
        from burstfuse.refine.second_pass import SecondPass

        domain = Domain.of(sources, gains, analysis.mean_rgb)
        second_pass = SecondPass(sources=sources, domain=domain, network=second, scale=int(options.scale), grain=grain)

    def restore(tile: MergedTile) -> Restored:
        if options.denoise > 1:
            tile = tile.noisier(options.denoise**2)
        if first is None:
            return Restored(classic.restore(tile, gains, grain), tile.tally)
        if second_pass is None:
            return Restored(learned.restore(tile, gains, first, grain), tile.tally)
        return second_pass.refine(tile, learned.restore(tile, gains, first))

    return restore


def _headroom(sources: Sequence[Source]) -> float:
    gains = sources[0].frame.camera.lens.gains
    ceiling = max(max(1.0, float(it.sensor.clip.max())) / it.exposure for it in sources)
    return ceiling * (1 if gains is None else max(float(gains.max()), 1))


def _check_reusable(analysis: Analysis, burst: Burst, options: Options) -> None:
    if not analysis.is_of(burst):
        raise InputError(f"The analysis is of another burst than {burst.frames[0].name}'s; analyse this one.")
    if options.reference not in (None, analysis.reference):
        raise InputError(
            f"The analysis has frame {analysis.reference} as its reference; "
            f"analyse again with {named('reference', options.reference)}."
        )
    if not options.align and any(it.motion.flow_yx_px.any() for it in analysis.frames if it.motion):
        raise InputError(f"The analysis has aligned the frames; analyse again with {named('align', False)}.")
    if options.moving != analysis.frames[0].moving:
        raise InputError(f"The analysis treats motion otherwise; analyse again with {named('moving', options.moving)}.")
    if not options.defringe and analysis.frames[0].fringes is not None:
        raise InputError(f"The analysis corrects colour fringes; analyse again with {named('defringe', False)}.")
