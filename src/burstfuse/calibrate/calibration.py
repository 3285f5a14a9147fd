"""All that can be measured of a burst before its frames are aligned."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from burstfuse.calibrate.sensor import Sensor, measure_sensors
from burstfuse.calibrate.survey import Survey, is_stack_of_darks, rough_exposures, rough_ratio, survey_frame
from burstfuse.core.burst import Burst, Frame
from burstfuse.runtime.arrays import Array
from burstfuse.runtime.parallel import parallel_map


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Calibration:
    """Each attribute has an item for each frame. The exposures are on a common scale, and good to about 10%.

    Attributes:
        is_dark: These are dark frames. No light tells their exposures or their motion.
    """

    frames: Sequence[Frame]
    sensors: Sequence[Sensor]
    surveys: Sequence[Survey]
    rough_exposures: Array
    is_dark: bool = False

    def rough_ratio(self, index: int, other: int) -> float:
        """Return one frame's exposure over another's."""
        return rough_ratio(self.surveys[index], self.surveys[other])

    def most_alike(self, index: int, others: Sequence[int]) -> list[int]:
        """Return `others` from the nearest in exposure to the furthest, and within a stop, from the nearest in time."""
        candidates = np.array(others)
        stops = np.rint(abs(np.log2(self.rough_exposures[candidates] / self.rough_exposures[index])))
        return candidates[np.lexsort((abs(candidates - index), stops))].tolist()


def calibrate(burst: Burst) -> Calibration:
    frames, sensors = burst.frames, measure_sensors(burst)
    surveys = parallel_map(lambda index: survey_frame(frames[index], sensors[index]), range(len(frames)), "Calibrating")
    if is_dark := is_stack_of_darks(surveys):  # Black is what they are meant to show.
        surveys = [
            replace(it, blank=None, well_exposed=np.zeros_like(it.well_exposed), stated_exposure=1.0) for it in surveys
        ]
    return Calibration(
        frames=frames, sensors=sensors, surveys=surveys, rough_exposures=rough_exposures(surveys), is_dark=is_dark
    )
