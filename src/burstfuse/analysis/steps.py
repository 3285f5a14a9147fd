"""The steps of an analysis: calibrate, choose a reference, align, compare, and look at the sensor once more."""

from dataclasses import replace

import numpy as np

from burstfuse.align.motion import Motion
from burstfuse.align.register import Registration
from burstfuse.align.source import FrameAnalysis
from burstfuse.analysis.chain import align_frames
from burstfuse.analysis.comparison import compare_frames
from burstfuse.analysis.recheck import refined_noise
from burstfuse.analysis.result import Analysis
from burstfuse.analysis.sky import follow_sky
from burstfuse.calibrate.calibration import Calibration, calibrate
from burstfuse.calibrate.flaws.correction import Flaws
from burstfuse.calibrate.flaws.search import find_flaws
from burstfuse.calibrate.fringes import measure_fringes
from burstfuse.calibrate.reference import rank_references
from burstfuse.core.burst import Burst
from burstfuse.errors import InputError
from burstfuse.options import Moving, Options
from burstfuse.runtime.naming import named

# A frame replaces the first choice of reference if it is this much sharper, and about as long or a little shorter.
_MUCH_SHARPER_PX2, _LIKE_EXPOSURES = 1.5, (0.2, 1.3)
_LITTLE_CLIPPED = 0.03
_LEAST_VOTERS = 3
_ENCODED_POWERS = 0.3, 0.7  # Tone curves are about these powers of the light.


def analyse(
    burst: Burst, *, reference: int | None = None, align: bool = True, defringe: bool = True, moving: Moving = "keep"
) -> Analysis:
    """Calibrate and align a burst.

    Args:
        reference: The frame whose moment and framing the result shows, counted from 0. By default a sharp,
            little-clipped one that agrees with the others.
        align: False takes the frames as they lie.
        defringe: False leaves lateral chromatic aberration as it is.
        moving: See `Options`.
    """
    Options(moving=moving)  # Refuses an unknown one.
    count = len(burst.frames)
    reference = burst.reference if reference is None else reference
    if reference is not None and not 0 <= reference < count:
        raise InputError(f"There is no frame {reference} to be the reference; choose one from 0 to {count - 1}.")
    calibration = calibrate(burst)
    align = align and not calibration.is_dark
    ranking = rank_references(calibration) if reference is None else [reference]
    analysis = _analyse_against(ranking[0], calibration, align, moving)
    if (other := _better_reference(analysis, ranking)) is not None:
        analysis = min(_analyse_against(other, calibration, align, moving), analysis, key=_faults)
    analysis = _with_refined_noise(_with_flaws(analysis, burst), burst)
    if defringe:
        analysis = _with_fringes(analysis, burst)
    if moving != "keep":
        analysis = _without_subjects(analysis, moving)
    return replace(analysis, notes=burst.notes + analysis.notes + _curve_notes(analysis))


def _analyse_against(reference: int, calibration: Calibration, align: bool, moving: Moving) -> Analysis:
    surveys, rough = calibration.surveys, calibration.rough_exposures
    blank = {index: it.blank for index, it in enumerate(surveys) if it.blank and index != reference}
    wanted = set(range(len(surveys))) - set(blank)
    still = Registration(motion=Motion.still(calibration.frames[reference].shape))
    aligned = align_frames(calibration, reference, wanted) if align else dict.fromkeys(sorted(wanted), still)
    if align and moving == "keep":
        aligned = follow_sky(calibration, reference, wanted, aligned)
    exposures, sensors, odd = compare_frames(calibration, reference, aligned)
    least_damage, frames = min(survey.damaged for survey in surveys), []
    for index, survey in enumerate(surveys):
        found = aligned.get(index)
        frames.append(
            FrameAnalysis(
                frame=calibration.frames[index].header,
                sensor=sensors[index],
                exposure=exposures.get(index, float(rough[index] / rough[reference])),
                clipped=survey.clipped,
                motion=found.motion if found else None,
                blur_px2=found.blur_px2 if found else 0.0,
                dropped=None if found else blank.get(index, "it could not be aligned with the reference"),
                # Rows that are black or rough in every frame are the scene's.
                odd=max(odd.get(index, 0.0), 0.0 if least_damage else survey.damaged),
            )
        )
    notes = tuple(_note(it, index == reference) for index, it in enumerate(frames) if it.dropped or it.odd)
    least_clipped = min((surveys[index] for index in aligned), key=lambda survey: round(survey.clipped, 2))
    return Analysis(frames=tuple(frames), reference=reference, mean_rgb=least_clipped.mean_rgb, notes=notes)


def _note(it: FrameAnalysis, is_reference: bool) -> str:
    if it.dropped:
        return f"{it.frame.name} was left out: {it.dropped}."
    outcome = "The result shows that, as it is the reference" if is_reference else "It was used only where it agrees"
    return (
        f"{it.frame.name} differs from the other frames in {max(it.odd, 0.01):.0%} of the picture, "
        f"as after damage, a flash, flicker or a passer-by. {outcome}."
    )


def _curve_notes(analysis: Analysis) -> tuple[str, ...]:
    """Say so if RGB frames that are taken as linear measure about the root of their stated steps."""
    frames = [analysis.frames[index] for index in analysis.used]
    first, stated = frames[0].frame, [it.frame.stated_exposure or 0 for it in frames]
    if len(first.cfa) == 1 or first.development or not 0 < 2 * min(stated) <= max(stated):
        return ()
    power = np.polyfit(np.log(stated), np.log([it.exposure for it in frames]), 1)[0]
    if not _ENCODED_POWERS[0] < power < _ENCODED_POWERS[1]:
        return ()
    return (
        f"{first.name} and its burst seem not to be linear: a step of 4 measures as {4**power:.1f}. "
        f"If they are developed pictures, leave out {named('cfa')}.",
    )


def _without_subjects(analysis: Analysis, moving: Moving) -> Analysis:
    """Align only the camera, so that clouds streak and no passer-by drags the street along.

    No frame is odd then, and what was measured as blur may be the reference's own passers-by.
    """
    frames = tuple(
        replace(it, moving=moving, odd=0.0, blur_px2=0.0, motion=it.motion and it.motion.of_camera())
        for it in analysis.frames
    )
    notes = [_note(it, False) for it in frames if it.dropped]
    if moving == "remove" and len(analysis.used) < _LEAST_VOTERS:
        notes.append(f"It takes {_LEAST_VOTERS} frames to remove what moves, so the reference's moment is shown.")
    return replace(analysis, frames=frames, notes=tuple(notes))


def _better_reference(analysis: Analysis, ranking: list[int]) -> int | None:
    """Return another reference if the first choice turned out to be the odd one out, or badly shaken."""
    frames, (shortest, longest) = analysis.frames, _LIKE_EXPOSURES
    dropped = [index for index in ranking if frames[index].dropped]
    if len(dropped) > len(ranking) / 2:
        return dropped[0]
    sound = [index for index in ranking if not (frames[index].dropped or frames[index].odd)]
    sharper = (i for i in sound if frames[i].blur_px2 < -_MUCH_SHARPER_PX2 and shortest < frames[i].exposure < longest)
    return next(iter(sound) if frames[analysis.reference].odd else sharper, None)


def _faults(analysis: Analysis) -> tuple[int, bool]:
    """Return how many frames a reference loses, and whether it is the odd one out."""
    return sum(it.motion is None for it in analysis.frames), analysis.frames[analysis.reference].odd > 0


def _with_flaws(analysis: Analysis, burst: Burst) -> Analysis:
    sources = analysis.sources(burst)
    sound = [it for it in sources if not it.odd] or sources
    exposures, clipped = np.array([(it.exposure, it.clipped) for it in sound]).T
    found = find_flaws([it.frame for it in sound], [it.sensor for it in sound], exposures, clipped)
    flaws, defects_alone = {it.sensor: own for it, own in zip(sound, found, strict=True)}, Flaws(found[0].defects)
    frames = tuple(replace(it, flaws=flaws.get(it.sensor, defects_alone)) for it in analysis.frames)
    return replace(analysis, frames=frames)


def _with_fringes(analysis: Analysis, burst: Burst) -> Analysis:
    """Measure them on the longest frame that is little clipped. They are the lens's, and so the same in all."""
    source = max(
        analysis.sources(burst),
        key=lambda it: (not it.odd, -int(it.clipped / _LITTLE_CLIPPED), round(np.log2(it.exposure))),
    )
    fringes = measure_fringes(source.frame, source.sensor)
    return replace(analysis, frames=tuple(replace(it, fringes=fringes) for it in analysis.frames))


def _with_refined_noise(analysis: Analysis, burst: Burst) -> Analysis:
    sources = analysis.sources(burst)
    refined = {
        sensor: replace(sensor, noise=refined_noise([source for source in sources if source.sensor is sensor]))
        for sensor in {source.sensor for source in sources}
    }
    frames = tuple(replace(it, sensor=refined.get(it.sensor, it.sensor)) for it in analysis.frames)
    return replace(analysis, frames=frames)
