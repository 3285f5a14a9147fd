"""What aligned frames show when they are compared: exact exposures, the true black level, and odd frames."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from burstfuse.align.register import Registration
from burstfuse.calibrate.agreement import PEERS, odd_shares
from burstfuse.calibrate.calibration import Calibration
from burstfuse.calibrate.exposure import (
    LEAST_BRACKET_EV,
    Patches,
    black_error,
    exposure_ratio,
    measure_patches,
    patch_centres,
)
from burstfuse.calibrate.sensor import Sensor
from burstfuse.runtime.parallel import parallel_map


class Comparison(NamedTuple):
    """By frame: the aligned ones' exposures over the reference's, every sensor, and the odd ones' `odd` shares."""

    exposures: dict[int, float]
    sensors: list[Sensor]
    odd: dict[int, float]


class _Step(NamedTuple):
    """A frame, the frame that its exposure is measured against, and their rough ratio."""

    frame: int
    anchor: int
    ratio: float


def compare_frames(calibration: Calibration, reference: int, aligned: Mapping[int, Registration]) -> Comparison:
    sensors, indices = list(calibration.sensors), list(aligned)
    if len(indices) == 1 or calibration.is_dark:
        return Comparison(dict.fromkeys(indices, 1.0), sensors, {})
    centres = patch_centres(calibration.frames[reference], len(indices))

    def measure(index: int) -> Patches:
        return measure_patches(calibration.frames[index], sensors[index], centres + aligned[index].motion.at(centres))

    patches = dict(zip(indices, parallel_map(measure, indices), strict=True))
    steps = _steps(calibration, reference, indices)
    peers = {index: calibration.most_alike(index, indices)[1 : PEERS + 1] for index in indices}
    exposures = _exposures(reference, steps, patches)
    odd = odd_shares(patches, exposures, peers)
    # An odd frame would pass its flash or flicker off as an error in black.
    if not calibration.frames[reference].development:  # A picture's black is part of its curve.
        sensors = _with_true_black(sensors, [step for step in steps if not odd.keys() & step[:2]], patches)
    if any(sensor.black_error.any() for sensor in sensors):
        patches = {index: it.less(sensors[index].black_error) for index, it in patches.items()}
        exposures = _exposures(reference, steps, patches)
        odd = odd_shares(patches, exposures, peers)
    return Comparison(exposures, sensors, odd)


def _steps(calibration: Calibration, reference: int, indices: Sequence[int]) -> list[_Step]:
    """Work outwards from the reference. Each frame's anchor is the first before it that is within a stop, if any is."""
    stops, steps = np.log2(calibration.rough_exposures / calibration.rough_exposures[reference]), []
    order = sorted(indices, key=lambda index: (index != reference, abs(stops[index])))
    for done, index in enumerate(order[1:], 1):
        anchor = order[np.argmin(np.rint(abs(stops[order[:done]] - stops[index])))]
        steps.append(_Step(index, anchor, calibration.rough_ratio(index, anchor)))
    return steps


def _exposures(reference: int, steps: Sequence[_Step], patches: Mapping[int, Patches]) -> dict[int, float]:
    ratios = parallel_map(lambda step: exposure_ratio(patches[step.frame], patches[step.anchor], step.ratio), steps)
    exposures = {reference: 1.0}
    for step, ratio in zip(steps, ratios, strict=True):
        exposures[step.frame] = exposures[step.anchor] * ratio
    return exposures


def _with_true_black(sensors: list[Sensor], steps: Sequence[_Step], patches: Mapping[int, Patches]) -> list[Sensor]:
    """Give each sensor the error in its black level, as its own frames of unequal exposure show it."""
    pairs: dict[Sensor, list[tuple[Patches, Patches, float]]] = {sensor: [] for sensor in sensors}
    for index, anchor, ratio in steps:
        if sensors[index] is sensors[anchor] and abs(np.log2(ratio)) > LEAST_BRACKET_EV:
            pairs[sensors[index]].append((patches[index], patches[anchor], ratio))
    corrected = {sensor: replace(sensor, black_error=black_error(own)) for sensor, own in pairs.items()}
    return [corrected[sensor] for sensor in sensors]
