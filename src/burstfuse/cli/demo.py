"""A burst to try the product on, with nothing to download."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from burstfuse.calibrate.noise import NoiseModel
from burstfuse.formats.inputs import read_burst
from burstfuse.formats.write.pictures import write_jpeg
from burstfuse.formats.write.target import atomically, make_folder
from burstfuse.options import Finish
from burstfuse.pipeline import fuse
from burstfuse.runtime.arrays import Array
from burstfuse.simulate import Handling, SensorSpec, Shoot, shoot
from burstfuse.simulate.files import save_frames
from burstfuse.simulate.landscape import sunset_lake
from burstfuse.simulate.presets import random_colour

_SHAPE, _MARGIN_PX = (768, 1152), 16
_DETAIL = np.s_[568:688, 170:458]


def run_demo(folder: Path, *, force: bool = False) -> Path:
    """Write the frames, their merge and a before-and-after picture into `folder`, and return the picture's path."""
    make_folder(folder, empty=not force)
    rng = np.random.default_rng(3)
    scene = 0.6 * sunset_lake(rng, (_SHAPE[0] + 2 * _MARGIN_PX, _SHAPE[1] + 2 * _MARGIN_PX))
    settings = Shoot(
        sensor=SensorSpec(noise=NoiseModel(shot=3e-4, read_variance=1e-6), colour=random_colour(rng)),
        handling=Handling(shift_px=12, rotation_deg=0.5, parallax_px=1, blur_px=2),
    )
    frames = shoot(scene, settings, rng, margin_px=_MARGIN_PX).burst.frames
    save_frames(frames, folder / "frames", force=force)

    burst = read_burst(folder / "frames" / f"frame-{index}.dng" for index in range(len(frames)))
    merged = fuse(burst, reference=0)
    merged.save(folder / "merged.dng", force=force)
    merged.save(folder / "merged.jpg", force=force)
    alone = fuse(replace(burst, frames=burst.frames[:1]), fast=True)
    tones = merged.tone_map(Finish(grain=0))  # Added grain would overstate the one frame's noise.
    panels = _panel(alone.display_srgb(tones), "One frame"), _panel(merged.display_srgb(tones), "Nine frames, merged")
    picture = folder / "before-after.jpg"
    with atomically(picture, force=force) as file:
        write_jpeg(file, np.hstack(panels), merged.camera, Finish())
    return picture


def _panel(image: Array, label: str) -> Array:
    """Return the picture at three quarters of its size, above an enlarged detail."""
    whole = cv2.resize(image, None, fx=0.75, fy=0.75, interpolation=cv2.INTER_AREA)
    cv2.putText(whole, label, (20, 44), cv2.FONT_HERSHEY_SIMPLEX, 1, (255, 255, 255), 2, cv2.LINE_AA)
    detail = cv2.resize(image[_DETAIL], None, fx=3, fy=3, interpolation=cv2.INTER_CUBIC)
    return np.vstack([np.pad(part, ((2, 2), (2, 2), (0, 0)), constant_values=255) for part in (whole, detail)])
