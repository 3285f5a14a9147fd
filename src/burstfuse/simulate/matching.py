"""Measure a folder of the challenge's scenes, so that the simulator can make more like them."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

from burstfuse.analysis.steps import analyse
from burstfuse.challenge.calibrate import fit_look
from burstfuse.challenge.layout import Scene, find_scenes, stack_mosaics
from burstfuse.errors import InputError
from burstfuse.runtime.progress import tracked
from burstfuse.simulate.controls import LIMITS, Controls
from burstfuse.simulate.dataset import BRIGHT_PERCENTILE

_SCENES = 24
_ABOVE_WHITE = 1.02
# A straight shake of length L has the variance L^2 / 12 along it and none across, so half of that for each axis. Over
# lengths that are spread evenly up to L, the mean is a third of that. Drawing a shake on pixels adds a sixth.
_LENGTH2_PER_VARIANCE, _DRAWN_PX2 = 72, 1 / 6


class _Figures(NamedTuple):
    """One scene's. The names are those of `Controls`."""

    middle: float
    long: float
    shot_noise: float
    read_noise: float
    shift: float
    rotation: float
    blur: float
    brightness: float
    unclipped: bool
    negative: bool


def measure_controls(folder: str | os.PathLike[str]) -> Controls:
    """Return the ranges that up to 24 of a folder's scenes cover and, if they have ground truth, its look."""
    scenes = find_scenes(Path(folder))
    chosen = tracked(scenes[:: -(-len(scenes) // _SCENES)], "Measuring bursts")
    if not (found := [figures for scene in chosen if (figures := _measured(scene))]):
        raise InputError(f"{folder} has no scene whose exposures can all be aligned; set the controls yourself.")

    def span(figure: str, control: str | None = None) -> tuple[float, float]:
        ends = np.percentile([getattr(it, figure) for it in found], (5, 95))
        low, high = (float(f"{end:.3g}") for end in ends.clip(*LIMITS[control or figure]))
        return low, high

    pairs = [scene for scene in scenes if scene.truth]
    return Controls(
        ratios=(span("middle", "ratios"), span("long", "ratios")),
        shot_noise=span("shot_noise"),
        read_noise=span("read_noise"),
        shift=span("shift"),
        rotation=span("rotation"),
        blur=span("blur"),
        brightness=span("brightness"),
        look=fit_look(pairs)[0] if pairs else None,
        unclipped=any(it.unclipped for it in found),
        negative=any(it.negative for it in found),
    )


def _measured(scene: Scene) -> _Figures | None:
    burst = scene.read()
    mosaics, frames = stack_mosaics(burst), analyse(burst).frames
    groups = [[it for it in frames[first : first + 3] if it.motion] for first in (0, 3, 6)]
    if not all(groups):
        return None
    _, middle, long = (float(np.mean([it.exposure for it in group])) for group in groups)
    motions, noise = [it.motion for it in frames[1:] if it.motion], frames[0].sensor.noise
    shake_px2 = max(float(np.mean([it.blur_px2 for it in groups[2]])) - _DRAWN_PX2, 0)
    # Frames are spread evenly up to the limits of shift and rotation, so each limit is twice their mean.
    return _Figures(
        middle=middle,
        long=long,
        shot_noise=noise.shot,
        read_noise=noise.read_variance**0.5,
        shift=2 * float(np.abs([it.shift_yx_px for it in motions]).mean()),
        rotation=2 * float(np.abs([it.rotation_deg for it in motions]).mean()),
        blur=(_LENGTH2_PER_VARIANCE * shake_px2) ** 0.5,
        brightness=float(np.percentile(mosaics[0], BRIGHT_PERCENTILE)),
        unclipped=bool((mosaics > _ABOVE_WHITE).mean() > 1e-5),
        negative=bool((mosaics < 0).any()),
    )
