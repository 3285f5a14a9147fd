"""Align every frame with the reference: directly, or through the frames between them in a wide bracket."""

import numpy as np

from burstfuse.align.motion import Motion
from burstfuse.align.pyramid import build_pair
from burstfuse.align.register import Registration, register
from burstfuse.calibrate.calibration import Calibration
from burstfuse.runtime.parallel import parallel_map

_DIRECT_EV = 4.5  # Further apart than this, two frames have too little in common that is neither clipped nor noise.


def align_frames(calibration: Calibration, reference: int, wanted: set[int]) -> dict[int, Registration]:
    """Return how each of the `wanted` frames lies against the reference, leaving out those that fit nowhere."""
    frames, sensors, stops = calibration.frames, calibration.sensors, np.log2(calibration.rough_exposures)
    done = {reference: Registration(motion=Motion.still(frames[reference].shape))}
    tried: set[tuple[int, int]] = set()

    def align(job: tuple[int, int]) -> Registration | None:
        moving, fixed = job
        ratio = calibration.rough_ratio(moving, fixed)
        pair = build_pair(frames[fixed], sensors[fixed], frames[moving], sensors[moving], ratio)
        return register(pair, frames[fixed].shape)

    while True:
        anchors = {index: calibration.most_alike(index, list(done))[0] for index in wanted - set(done)}
        jobs = sorted(job for job in anchors.items() if job not in tried)
        if not jobs:
            return done
        # A wide gap is crossed only when nothing can narrow it any more.
        jobs = [(index, anchor) for index, anchor in jobs if abs(stops[index] - stops[anchor]) <= _DIRECT_EV] or jobs
        tried.update(jobs)
        for (index, anchor), found in zip(jobs, parallel_map(align, jobs, "Aligning"), strict=True):
            if found and anchor != reference:
                via = done[anchor]
                done[index] = Registration(motion=via.motion.then(found.motion), blur_px2=via.blur_px2 + found.blur_px2)
            elif found:
                done[index] = found
