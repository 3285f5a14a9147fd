"""The image at twice the size. Grey and highlights are decided at the sensor's size, and carried over to it."""

from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np

from burstfuse.analysis.result import Analysis
from burstfuse.core.grid import Grid
from burstfuse.core.tiles import GRID_PX, Box, split
from burstfuse.runtime.arrays import Floats
from burstfuse.runtime.parallel import parallel_map

_TILE_PX = 512
# With fewer frames, or with less shake than this root mean square, few samples fall between the reference's.
_FEWEST_FRAMES, _LEAST_SHAKE_PX = 3, 0.1
_PLAIN = "The result is little more than a plain enlargement"


class Enlargement:
    """Collects the doubled tiles of a box of the sensor.

    Attributes:
        camera_rgb: (3, 2H, 2W), on `grid`.
    """

    def __init__(self, needed: Box, sensor_shape: tuple[int, int]) -> None:
        self.grid = Grid.over(needed, sensor_shape, 2)
        self.camera_rgb = np.empty((3, *self.grid.shape), np.float32)

    def place(self, doubled: Floats, shading: Floats | None, core: Box, box: Box) -> None:
        """Keep the `core` of a tile that lies at `box`. The boxes and the shading are in the sensor's pixels."""
        if shading is not None:
            doubled *= _enlarged(shading)
        self.camera_rgb[:, *_twice(core).slices] = doubled[:, *_twice(core.within(box)).slices]

    def follow(self, change: Callable[[Floats], None], camera_rgb: Floats) -> None:
        """Let `change` alter the (3, H, W) image in place, and make the same change at twice the size."""
        before, shape = camera_rgb.copy(), (camera_rgb.shape[1], camera_rgb.shape[2])
        change(camera_rgb)

        def carry(core: Box) -> None:
            box = core.grown(GRID_PX, shape)
            if (step := camera_rgb[:, *box.slices] - before[:, *box.slices]).any():
                self.camera_rgb[:, *_twice(core).slices] += _enlarged(step)[:, *_twice(core.within(box)).slices]

        parallel_map(carry, split(shape, _TILE_PX))


def doubled_grey(doubled: Floats, camera_rgb: Floats, grey: Floats) -> Floats:
    """Return the (2H, 2W) brightness of a monochrome tile whose `camera_rgb` was made into `grey`."""
    fine, coarse = ((red + 2 * green + blue) / 4 for red, green, blue in (doubled, camera_rgb))
    return fine + cv2.resize(grey - coarse, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)


def with_enlargement_note(analysis: Analysis, scale: float) -> Analysis:
    """Return the analysis with a note if, and only if, the burst has too little to fill pixels at this scale."""
    notes = tuple(note for note in analysis.notes if not note.startswith(_PLAIN))
    if scale > 1:
        flows = [it.motion.flow_yx_px for it in analysis.frames if it.motion]
        if len(flows) < _FEWEST_FRAMES:
            notes += (f"{_PLAIN}, as there are too few frames; eight or more hand-held ones give finer detail.",)
        elif max(np.mean(flow**2) for flow in flows) < _LEAST_SHAKE_PX**2:
            notes += (f"{_PLAIN}, as the frames do not move; hand-held ones give finer detail.",)
    return analysis if notes == analysis.notes else replace(analysis, notes=notes)


def _twice(box: Box) -> Box:
    return Box(*(2 * value for value in box))


def _enlarged(planes: Floats) -> Floats:
    return np.stack([cv2.resize(plane, None, fx=2, fy=2) for plane in planes])
