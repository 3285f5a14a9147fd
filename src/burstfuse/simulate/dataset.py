"""Numbered random bursts: the same seed and number always give the same one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from burstfuse.errors import InputError
from burstfuse.formats.read.paths import natural_key
from burstfuse.runtime.arrays import Floats
from burstfuse.simulate import presets
from burstfuse.simulate.camera import Simulation, shoot
from burstfuse.simulate.controls import Controls
from burstfuse.simulate.fields import log_uniform
from burstfuse.simulate.scenes import SCENE_SUFFIXES, add_lights, dead_leaves, load_scene, relight
from burstfuse.simulate.settings import Shoot

PRESETS: dict[str, Callable[[np.random.Generator], Shoot]] = {
    "ntire": presets.ntire,
    "wide": presets.wide,
    "varied": presets.varied,
    "detailed": presets.detailed,
}
BRIGHT_PERCENTILE = 99.7
_MARGIN_PX = 24


def find_scenes(folders: Sequence[Path]) -> tuple[Path, ...]:
    """Return the given images, and those in and below the given folders."""
    found: list[Path] = []
    for folder in folders:
        files = [folder] if folder.is_file() else sorted(folder.rglob("*"), key=natural_key)
        images = [path for path in files if path.suffix.lower() in SCENE_SUFFIXES and not path.name.startswith(".")]
        if not images:
            raise InputError(f"{folder} holds no photographs or HDR images; check the path.")
        found += images
    return tuple(found)


@dataclass(frozen=True, slots=True, kw_only=True)
class SimulatedSet:
    """An endless set of bursts of one preset and size.

    Attributes:
        scenes: Images to photograph. Without any, all scenes are procedural.
        procedural: The share of procedural scenes among the images.
        controls: Changes to the ``ntire`` preset.
    """

    preset: str
    shape: tuple[int, int]
    seed: int = 0
    scenes: tuple[Path, ...] = ()
    procedural: float = 0.0
    controls: Controls = field(default_factory=Controls)

    def __post_init__(self) -> None:
        if self.preset != "ntire" and self.controls != Controls():
            raise InputError(f"The {self.preset} preset draws its own cameras; leave out the controls, or use ntire.")

    def burst(self, number: int) -> Simulation:
        rng = np.random.default_rng([self.seed, number])
        settings = PRESETS[self.preset](rng)
        height, width = (settings.fineness * (side + 2 * _MARGIN_PX) for side in self.shape)
        shape = height, width
        if not self.scenes or rng.random() < self.procedural:
            scene = dead_leaves(rng, shape)
        else:
            scene = _framed(load_scene(self.scenes[rng.integers(len(self.scenes))]), shape, rng)
        # Flare: no lens delivers the pure blacks and colours of an edited photograph.
        scene += log_uniform(rng, 0.005, 0.08) * (scene.mean(2, keepdims=True) + 0.25 * scene.mean())
        white = settings.exposures[settings.reference] / min(settings.exposures)
        if self.preset == "ntire":
            settings, brightness = self.controls.draw(settings, np.random.default_rng([self.seed, number, 1]))
            scene *= brightness / _bright_level(scene)
        else:
            scene = _varied(scene, rng)
            # Most bursts keep their highlights; some are underexposed, and some clip even in the shortest frame.
            scene *= (
                white
                * rng.choice([log_uniform(rng, 0.5, 1.1), log_uniform(rng, 0.1, 3)], p=[0.7, 0.3])
                / _bright_level(scene)
            )
            if rng.random() < 0.12:
                scene = add_lights(scene, int(rng.integers(1, 12)), 6 * white, rng)
        return shoot(scene, settings, rng, margin_px=_MARGIN_PX)


def _bright_level(scene: Floats) -> float:
    return max(float(np.percentile(scene[::2, ::2], BRIGHT_PERCENTILE)), 1e-9)


def _framed(image: Floats, shape: tuple[int, int], rng: np.random.Generator) -> Floats:
    """Return a random crop. Large images shrink at random, which also hides their own noise; small ones mirror."""
    factor = max(shape[0] / image.shape[0], shape[1] / image.shape[1])
    if factor < 1 and rng.random() < 0.7:
        factor = log_uniform(rng, max(factor, 0.25), 1)
        image = cv2.resize(image, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
    top, left = (rng.integers(max(have - need, 0) + 1) for have, need in zip(image.shape, shape, strict=False))
    image = image[top : top + shape[0], left : left + shape[1]]
    return np.pad(image, ((0, shape[0] - image.shape[0]), (0, shape[1] - image.shape[1]), (0, 0)), "reflect")


def _varied(scene: Floats, rng: np.random.Generator) -> Floats:
    """Change colours and lighting, so that a few photographs stand for many."""
    if rng.random() < 0.25:
        scene = scene[..., rng.permutation(3)]
    if rng.random() < 0.3:
        scene = scene ** rng.uniform(0.75, 1.3)
    scene = scene * np.exp(rng.normal(0, 0.12, 3)).astype(np.float32)
    return relight(scene, rng.uniform(0.3, 1.5), rng) if rng.random() < 0.7 else scene
