"""The choice of the frame whose moment and framing the result shows."""

import numpy as np

from burstfuse.calibrate.calibration import Calibration
from burstfuse.calibrate.noise import MID_GREY

_TOLERATED_CLIPPING = 0.04
_SAME_EXPOSURE_EV = 0.3


def rank_references(calibration: Calibration) -> list[int]:
    """Return the frames from the best reference to the worst.

    The middle of a bracket is what the photographer metered. Ghosts can only be told apart where the reference is
    not clipped, though, so a middle frame that clips much gives way to a shorter one. Among equal exposures the
    lowest ISO wins, and then the sharpest frame.
    """
    surveys, exposures = calibration.surveys, calibration.rough_exposures
    usable = [index for index, survey in enumerate(surveys) if not survey.blank]
    usable = sorted(usable or range(len(surveys)), key=lambda index: exposures[index])
    allowed = min(surveys[index].clipped for index in usable) + _TOLERATED_CLIPPING
    shorter_half = usable[: (len(usable) + 1) // 2]
    target = exposures[
        max((i for i in shorter_half if surveys[i].clipped <= allowed), key=usable.index, default=usable[0])
    ]

    noise = np.array([sensor.noise.variance(MID_GREY) for sensor in calibration.sensors])

    def demerit(index: int) -> tuple[float, ...]:
        survey, stops = surveys[index], float(np.log2(exposures[index] / target))
        distance = round(abs(stops) / (2 * _SAME_EXPOSURE_EV))
        noisier = round(float(np.log2(noise[index] / noise[usable].min())))
        return distance, distance > 0 and stops > 0, noisier, -survey.detail

    return sorted(usable, key=demerit)
