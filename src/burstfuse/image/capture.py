"""From a burst's analysis, the little that finishing needs."""

import numpy as np

from burstfuse.analysis.result import Analysis
from burstfuse.core.burst import Camera
from burstfuse.core.colour import LUMINANCE
from burstfuse.core.result import Capture
from burstfuse.core.tags import Code
from burstfuse.merge.usage import Usage

# A sensor saturates at 78 / ISO lux seconds, and a lens passes 0.65 of the light (ISO 12232).
# Cameras keep about half a stop more than that.
_SATURATING_NITS = 78 / 0.65 * 2**0.5
_USUAL_F_NUMBER = 4.0  # For a manual lens, which states none.


def stated_exposure(analysis: Analysis) -> float | None:
    """Return the reference's time x ISO / f-number squared, by what all frames state and the ratios measured.

    Shutter times are rounded in files. This way, like brackets share that error whichever frame is their reference.
    """
    frames = [analysis.frames[index] for index in analysis.used]
    logs = [np.log(it.frame.stated_exposure / it.exposure) for it in frames if it.frame.stated_exposure]
    return float(np.exp(np.mean(logs))) if logs else None


def capture_of(camera: Camera, analysis: Analysis, usage: Usage) -> Capture:
    frames, reference = [analysis.frames[index] for index in analysis.used], analysis.frames[analysis.reference].frame
    white_nits = None
    # Not `stated_exposure`, which may be the user's, on any scale.
    if reference.exposure_s and reference.iso:
        f_number = camera.exif.photo_directory.number(Code.FNumber) or _USUAL_F_NUMBER
        white_nits = _SATURATING_NITS * f_number**2 / (reference.exposure_s * reference.iso) * 2**camera.lift_ev
    mixing = (LUMINANCE @ camera.colour.camera_to_srgb) ** 2
    shot, read_variance = usage.shares**2 @ np.array([(it.noise.shot, it.noise.read_variance) for it in frames])
    return Capture(
        baseline_ev=camera.baseline_ev,
        longest=max(it.exposure for it in frames),
        white_nits=white_nits,
        shot=float(shot * (mixing @ camera.colour.neutral)),
        read_variance=float(read_variance * mixing.sum()),
    )
