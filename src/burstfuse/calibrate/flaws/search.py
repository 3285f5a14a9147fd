"""Find all of a sensor's flaws."""

from collections.abc import Sequence

import numpy as np

from burstfuse.calibrate.exposure import LEAST_BRACKET_EV
from burstfuse.calibrate.flaws.correction import EQUAL_GREENS, Flaws, Lines
from burstfuse.calibrate.flaws.defects import excess_at, find_suspects, persists
from burstfuse.calibrate.flaws.greens import measure_greens
from burstfuse.calibrate.flaws.lines import dead_lines, line_gains, line_offsets
from burstfuse.calibrate.flaws.stack import stack_frames
from burstfuse.calibrate.sensor import Sensor
from burstfuse.core.burst import Frame
from burstfuse.runtime.arrays import Array
from burstfuse.runtime.parallel import parallel_map

_MOST_FRAMES = 8
_USABLE_SHARE = 0.7  # Gains are measured on the longest exposure if this much of it is not clipped.


def find_flaws(frames: Sequence[Frame], sensors: Sequence[Sensor], exposures: Array, clipped: Array) -> list[Flaws]:
    """Return each frame's flaws, given their exposures and the share of each that is clipped.

    Stuck pixels and offsets show best in the shortest frames; leaking pixels and gains in the longest. Frames that are
    already RGB have no flaws.
    """
    if len(frames[0].cfa) == 3:
        return [Flaws()] * len(frames)
    stops, shape = np.log2(exposures), frames[0].shape
    shortest = int(np.argmin(stops))
    longest = int(np.argmax(stops)) if np.ptp(stops) > LEAST_BRACKET_EV else shortest
    for_gains = longest if clipped[longest] < 1 - _USABLE_SHARE else shortest

    def search(index: int) -> Flaws:
        alike = [
            i
            for i, it in enumerate(sensors)
            if it is sensors[index] and abs(stops[i] - stops[index]) <= LEAST_BRACKET_EV
        ]
        stack = stack_frames([frames[i] for i in _spread(alike)], sensors[index])
        voters = [(frames[i], sensors[i], 2 ** (stops[i] - stops[index])) for i in _spread(range(len(frames)))]
        lines, sites = [], []
        for axis in (0, 1):
            (strips, starts), length = stack.strips(axis), shape[1 - axis]
            own = Lines(line_offsets(strips, stack)) if index == shortest else Lines()
            if index == for_gains:
                own = Lines(own.offsets, *line_gains(strips, starts, stack, length))
            stack.correct(own, axis)
            lines.append(own)
            for line, places in dead_lines(strips, starts, stack, length):
                dead = np.insert(places[:, None], axis, line, 1)
                if persists(dead, excess_at(stack, dead), voters).mean() > 0.7:
                    sites.append(dead)
        suspects = find_suspects(stack)
        sites.append(suspects[persists(suspects, excess_at(stack, suspects), voters)])
        greens = measure_greens(stack, frames[index]) if index == for_gains else EQUAL_GREENS
        return Flaws(np.concatenate(sites), lines[0], lines[1], greens)

    indices = sorted({shortest, longest})
    found = dict(zip(indices, parallel_map(search, indices), strict=True))
    sites = np.concatenate([*(it.defects for it in found.values()), frames[0].listed_defects])
    common = found[for_gains]._replace(defects=np.stack(np.divmod(np.unique(sites @ (shape[1], 1)), shape[1]), 1))

    def with_offsets(flaws: Flaws) -> Flaws:
        rows, columns = flaws.rows.offsets, flaws.columns.offsets
        return common._replace(
            rows=common.rows._replace(offsets=rows), columns=common.columns._replace(offsets=columns)
        )

    # Offsets hold only at the ISO at which they were measured.
    return [with_offsets(found[shortest] if sensor is sensors[shortest] else Flaws()) for sensor in sensors]


def _spread(indices: Sequence[int]) -> list[int]:
    return [indices[at] for at in np.unique(np.linspace(0, len(indices) - 1, _MOST_FRAMES).round().astype(int))]
