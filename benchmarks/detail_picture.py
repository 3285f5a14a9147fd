"""Draw docs/detail.png: a simulated burst of small print, by default and with --scale 2.

python benchmarks/detail_picture.py docs/detail.png
"""

import sys

import cv2
import numpy as np

import burstfuse
from burstfuse.calibrate.noise import NoiseModel
from burstfuse.core.colour import decode_srgb, encode_srgb
from burstfuse.simulate import Handling, Optics, SensorSpec, Shoot, shoot
from burstfuse.simulate.presets import random_colour
from burstfuse.simulate.scenes import dead_leaves

SHAPE, MARGIN_PX, FRAMES = (112, 144), 16, 14
AROUND_PX = 160  # The picture is a crop from the middle of the frames.
DRAWN = 8  # Pixels of the drawing for each of the sensor's.
LINES = (
    "Lake ferry timetable",
    "North pier 08:15 09:40 11:05",
    "Heron Island 08:50 10:15 11:40",
    "Old boathouse 09:20 10:45 12:10",
    "Bicycles and dogs travel free of charge",
    "No sailings in fog, or when the lake is frozen",
)


def poster():
    """Return linear sRGB at twice the sensor's resolution: shrinking print, a star of spokes and coloured rings."""
    page = np.full((*(DRAWN * (side + 2 * MARGIN_PX) for side in SHAPE), 3), (232, 226, 208), np.uint8)
    left, top = DRAWN * (MARGIN_PX + 4), DRAWN * (MARGIN_PX + 11)
    for line, size in zip(LINES, (2.9, 2.2, 1.9, 1.7, 1.5, 1.3), strict=True):
        ink = (150, 40, 35) if line == LINES[0] else (40, 42, 55)
        cv2.putText(page, line, (left, top), cv2.FONT_HERSHEY_SIMPLEX, size, ink, 2, cv2.LINE_AA)
        top += round(DRAWN * (3.5 + 2.6 * size))
    y, x = np.indices(page.shape[:2]) / DRAWN - MARGIN_PX
    star, rings = (y - 85) * 1j + x - 38, (y - 85) * 1j + x - 104
    page[(abs(star) < 24) & (np.sin(28 * np.angle(star)) > 0)] = 40, 42, 55
    page[(abs(rings) < 24) & (np.sin(abs(rings) ** 2 / 14) > 0)] = 35, 95, 130
    return cv2.resize(
        decode_srgb(page / np.float32(255)), None, fx=2 / DRAWN, fy=2 / DRAWN, interpolation=cv2.INTER_AREA
    )


def panel(image, label):
    shown = np.rint(255 * encode_srgb(np.clip(image.linear_srgb(), 0, 1))).astype(np.uint8)
    shown = cv2.resize(shown, (4 * SHAPE[1], 4 * SHAPE[0]), interpolation=cv2.INTER_LANCZOS4)
    shown = np.pad(shown, ((40, 2), (2, 2), (0, 0)), constant_values=255)
    return cv2.putText(shown, label, (8, 28), cv2.FONT_HERSHEY_SIMPLEX, 0.8, (0, 0, 0), 1, cv2.LINE_AA)


def main():
    rng = np.random.default_rng(0)
    settings = Shoot(
        exposures=(1,) * FRAMES,
        fineness=2,
        optics=Optics(softness_px=0.25),
        sensor=SensorSpec(noise=NoiseModel(shot=1e-4, read_variance=2e-7), colour=random_colour(rng)),
        handling=Handling(shift_px=6, rotation_deg=0.4, blur_px=0.5),
    )
    wall = 0.8 * dead_leaves(rng, tuple(2 * (side + 2 * (MARGIN_PX + AROUND_PX)) for side in SHAPE))
    wall[2 * AROUND_PX : -2 * AROUND_PX, 2 * AROUND_PX : -2 * AROUND_PX] = poster()
    burst, region = shoot(wall, settings, rng, margin_px=MARGIN_PX).burst, (AROUND_PX, AROUND_PX, *SHAPE)
    default, doubled = (burstfuse.fuse(burst, region=region, scale=scale) for scale in (1, 2))
    panels = panel(default, "Default, enlarged"), panel(doubled, "--scale 2")
    cv2.imwrite(sys.argv[1], np.hstack(panels)[..., ::-1])


if __name__ == "__main__":
    main()
