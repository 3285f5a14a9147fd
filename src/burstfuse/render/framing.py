"""Which pixels a merge delivers, and which part of the sensor it must merge for them."""

from collections.abc import Sequence
from numbers import Integral

import numpy as np

from burstfuse.core.burst import MIN_SIDE, Frame
from burstfuse.core.grid import Grid
from burstfuse.core.tiles import GRID_PX, Box
from burstfuse.errors import InputError
from burstfuse.render.lens import warped_from
from burstfuse.runtime.limits import check_memory, planning_for
from burstfuse.runtime.naming import named


def output_grid(frame: Frame, region: Sequence[int] | None, preview: int | None, scale: int = 1) -> Grid:
    """Return the grid of the whole sensor or of a region, reduced `preview` times or else enlarged by `scale`."""
    box = Box(0, 0, *frame.shape) if region is None else _checked(region, frame)
    most = min(box.height, box.width)
    if preview is not None and not (isinstance(preview, Integral) and 2 <= preview <= most):
        raise InputError(f"{named('preview', preview)} is no reduction; give a whole number from 2 to {most}.")
    if scale > 1 and preview is None:
        with planning_for(scale):
            check_memory(frame.name, box.height * box.width)
    return Grid.over(box, frame.shape, scale if preview is None else 1 / preview)


def needed_box(frame: Frame, grid: Grid) -> Box:
    """Return a box of the sensor that holds all that `grid` shows, and that can be split into tiles."""
    warp = frame.camera.lens.warp
    if grid == Grid.over(whole := Box(0, 0, *frame.shape), frame.shape, grid.scale):
        return whole
    area = grid.area if warp is None else warped_from(grid, warp)
    start = np.clip(area[:2], 0, np.subtract(frame.shape, MIN_SIDE)) // GRID_PX * GRID_PX
    stop = np.clip(np.ceil(np.add(area[:2], area[2:]) / GRID_PX) * GRID_PX, start + MIN_SIDE, frame.shape)
    return Box(*map(int, (*start, *(stop - start))))


def _checked(region: Sequence[int], frame: Frame) -> Box:
    if np.shape(region) != (len(Box._fields),) or not all(isinstance(value, Integral) for value in region):
        raise InputError(f"{named('region', region)} is no box; give (top, left, height, width) in whole pixels.")
    box, shown = Box(*map(int, region)), frame.camera.shown(frame.shape)
    for span, seen, side in zip(box.slices, shown.slices, frame.shape, strict=True):
        if not 0 <= span.start < span.stop <= side:
            raise InputError(
                f"{named('region', region)} is empty or leaves {frame.name}; "
                f"keep it within {frame.shape[0]} rows and {frame.shape[1]} columns."
            )
        if span.stop <= seen.start or seen.stop <= span.start:
            raise InputError(f"{named('region', region)} is cropped off {frame.name}; let it overlap {tuple(shown)}.")
    return box
