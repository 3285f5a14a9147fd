"""The demo's scene: a lake at sunset, some twelve stops from the sun to the shore."""

import cv2
import numpy as np

from burstfuse.runtime.arrays import Array, Floats
from burstfuse.simulate.fields import fractal

_HORIZON, _SUN = 0.56, (0.345, 0.66)  # As shares of the height and width.


def sunset_lake(rng: np.random.Generator, shape: tuple[int, int]) -> Floats:
    """Return (H, W, 3) linear sRGB, with the sun's glow near 1."""
    height, width = shape
    y, x = np.indices(shape, np.float32) / height
    from_sun = np.hypot(y - _SUN[0], x - _SUN[1] * width / height)
    scene = _sky(rng, y, from_sun)
    for depth in range(4):
        ridge = _HORIZON - 0.15 + 0.036 * depth - (0.035 - 0.004 * depth) * fractal(rng, (1, width), width / 5, 0.52)
        haze = _colour(0.13, 0.075, 0.10) + np.exp(-from_sun / 0.22)[..., None] * _colour(0.4, 0.14, 0.03)
        rock = np.exp(0.06 * (depth + 1) * fractal(rng, shape, height / 12, 0.8))[..., None]
        _cover(scene, (haze * 0.36**depth + _colour(0.003, 0.006, 0.007)) * rock, (y - ridge) * height)

    below = np.maximum(y - _HORIZON, 0)
    ripples = fractal(rng, shape, height / 70, 0.8, stretch=9)
    mirrored = (_HORIZON - 1.15 * below + (0.003 + 0.07 * below) * ripples) * height
    reflection = cv2.remap(scene, x * height, mirrored, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    _cover(scene, 0.3 * cv2.blur(reflection, (3, 3)) + _colour(0.001, 0.004, 0.007), (y - _HORIZON) * height)

    shore = 0.76 + 0.3 * (np.arange(width) / width) ** 1.5 + 0.008 * fractal(rng, (1, width), width / 10)[0]
    grass = np.exp(0.35 * fractal(rng, shape, height / 40, 0.95, stretch=0.3) + 0.25 * fractal(rng, shape, height / 8))
    _cover(scene, _colour(0.0055, 0.0075, 0.0025) * grass[..., None], (y - shore) * height)
    _paint(scene, _shore_things(rng, shape, shore), np.exp(0.15 * fractal(rng, shape, 16, 0.9))[..., None])
    return scene + 0.02 * cv2.blur(cv2.blur(scene, (height // 20,) * 2), (height // 20,) * 2)


def _colour(red: float, green: float, blue: float) -> Floats:
    return np.array([red, green, blue], np.float32)


def _cover(scene: Floats, layer: Array, inside_px: Array) -> None:
    scene += np.clip(inside_px / 1.5 + 0.5, 0, 1)[..., None] * (layer - scene)


def _sky(rng: np.random.Generator, y: Floats, from_sun: Floats) -> Floats:
    stops = [(0.035, 0.07, 0.17), (0.1, 0.11, 0.2), (0.34, 0.19, 0.16), (0.6, 0.24, 0.07)]
    sky = np.stack([np.interp(y, (0, 0.15, 0.3, 0.44), channel) for channel in zip(*stops, strict=True)], 2).astype(
        np.float32
    )
    glow = np.exp(-from_sun / 0.16)[..., None]
    sky += glow * _colour(0.8, 0.42, 0.12)
    density = fractal(rng, (y.shape[0], y.shape[1]), len(y) / 12, 0.58, stretch=4.5) - 0.3 - 9 * np.maximum(y - 0.2, 0)
    lit = np.clip(0.45 + 0.7 * (density - np.roll(density, -len(y) // 120, 0)), 0, 1.2)[..., None]
    cloud = _colour(0.06, 0.045, 0.08) + lit * (_colour(0.36, 0.12, 0.07) + glow * _colour(1.2, 0.55, 0.1))
    _cover(sky, cloud, 1.3 * density - 0.7)
    _cover(sky, _colour(4, 3, 1.6), (0.022 - from_sun) * len(y) / 3)
    return sky


def _paint(scene: Floats, layer: Floats, grain: Floats) -> None:
    layer = cv2.resize(cv2.blur(layer, (3, 3)), scene.shape[1::-1], interpolation=cv2.INTER_AREA)
    scene[:] = scene * (1 - layer[..., 3:]) + layer[..., :3] * grain


def _shore_things(rng: np.random.Generator, shape: tuple[int, int], shore: Array) -> Floats:
    """Return pines, flowers and a boathouse, as colour and opacity at twice the size."""
    unit = 2 * shape[0]
    layer = np.zeros((unit, 2 * shape[1], 4), np.float32)

    def fill(points: list[tuple[float, float]], colour: Array) -> None:
        cv2.fillPoly(layer, [(np.array(points) * unit).astype(np.int32)], [*colour.tolist(), 1])

    def box(left: float, top: float, right: float, bottom: float, colour: Array) -> None:
        fill([(left, top), (right, top), (right, bottom), (left, bottom)], colour)

    for x, tall in ((0.04, 0.62), (0.15, 0.48), (0.26, 0.36), (0.56, 0.2)):
        foot = shore[min(int(x * shape[0]), len(shore) - 1)] + 0.04
        box(x - 0.004, foot - 0.9 * tall, x + 0.004, foot, _colour(0.004, 0.0025, 0.0015))
        for down in rng.random(2500) ** 0.6:
            reach = rng.uniform(-1, 1) * 0.2 * tall * down * (0.7 + 0.3 * (down * 14 % 1))
            tip_x, tip_y = x + reach, foot - tall + 0.88 * tall * down + 0.25 * abs(reach)
            needles = [
                (tip_x - 0.3 * reach, tip_y - 0.008),
                (tip_x, tip_y),
                (tip_x - 0.3 * reach - 0.002, tip_y - 0.002),
            ]
            fill(needles, _colour(0.0022, 0.0045, 0.002) * rng.uniform(0.4, 2.2))
    for plank in np.arange(0.3, 0.5, 0.01):
        box(plank, 0.75, plank + 0.01, 0.87, _colour(0.005, 0.001, 0.001))
        box(plank, 0.75, plank + 0.008, 0.87, _colour(0.016, 0.003, 0.002) * rng.uniform(0.8, 1.2))
    fill([(0.28, 0.752), (0.32, 0.69), (0.48, 0.69), (0.52, 0.752)], _colour(0.005, 0.006, 0.008))
    box(0.335, 0.762, 0.465, 0.788, _colour(0.022, 0.021, 0.02))
    for left in (0.325, 0.425):
        box(left - 0.004, 0.798, left + 0.054, 0.848, _colour(0.03, 0.027, 0.022))
        for dx, dy in np.ndindex(2, 2):
            pane_x, pane_y = left + 0.027 * dx, 0.802 + 0.023 * dy
            box(pane_x, pane_y, pane_x + 0.023, pane_y + 0.019, _colour(0.3, 0.16, 0.04))
    letters = np.zeros(layer.shape[:2], np.uint8)
    (text_width, _), _ = cv2.getTextSize("BOAT HIRE", cv2.FONT_HERSHEY_DUPLEX, 1, 2)
    origin = int(0.345 * unit), int(0.782 * unit)
    cv2.putText(letters, "BOAT HIRE", origin, cv2.FONT_HERSHEY_DUPLEX, 0.11 * unit / text_width, 255, 2)
    layer[letters > 127, :3] = 0.002
    petals = (_colour(0.03, 0.024, 0.004), _colour(0.025, 0.025, 0.028), _colour(0.014, 0.006, 0.026))
    for column in rng.integers(0, shape[1], 500):
        top = max(shore[column] + 0.02, 0.88) + 0.2 * rng.random()
        cv2.circle(layer, (2 * int(column), int(top * unit)), 1 + unit // 500, [*petals[column % 3].tolist(), 1], -1)
    return layer
