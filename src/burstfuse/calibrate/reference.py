"""The choice of the frame whose moment and framing the result shows."""

from collections.abc import Sequence

import numpy as np

from burstfuse.arrays import Array
from burstfuse.calibrate.survey import Survey

_TOLERATED_CLIPPING = 0.04
_SAME_EXPOSURE_EV = 0.3


def rank_references(surveys: Sequence[Survey], exposures: Array) -> list[int]:
    """Return the frames from the best reference to the worst.

    The middle of a bracket is what the photographer metered. Ghosts can only be told apart where the reference is
    not clipped, though, so a middle frame that clips much gives way to a shorter one. Among equal exposures the
    sharpest wins.
    """
    usable = [index for index, survey in enumerate(surveys) if not (survey.is_white or survey.is_black)]
    usable = sorted(usable or range(len(surveys)), key=lambda index: exposures[index])
    allowed = min(surveys[index].clipped for index in usable) + _TOLERATED_CLIPPING
    shorter_half = usable[: (len(usable) + 1) // 2]
    target = exposures[
        max((i for i in shorter_half if surveys[i].clipped <= allowed), key=usable.index, default=usable[0])
    ]

    def demerit(index: int) -> tuple[float, float]:
        distance_ev = abs(float(np.log2(exposures[index] / target)))
        return distance_ev if distance_ev > _SAME_EXPOSURE_EV else 0, -surveys[index].detail

    return sorted(usable, key=demerit)
