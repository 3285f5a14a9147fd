"""Everything that is decided about a burst before its pixels are merged."""

from dataclasses import dataclass, replace

import numpy as np

from burstfuse.align.motion import Motion
from burstfuse.align.pyramid import build_pair
from burstfuse.align.register import Registration, register
from burstfuse.arrays import Array, Floats
from burstfuse.burst import Burst, Frame
from burstfuse.calibrate.defects import NO_REPAIRS, Repairs, find_repairs
from burstfuse.calibrate.exposure import exposure_ratio, measure_patches, patch_centres
from burstfuse.calibrate.reference import rank_references
from burstfuse.calibrate.sensor import Sensor, measure_sensors
from burstfuse.calibrate.survey import Survey, rough_exposures, rough_ratio, survey_frame
from burstfuse.errors import InputError
from burstfuse.merge.residuals import refined_noise
from burstfuse.merge.source import Source
from burstfuse.parallel import parallel_map

_DIRECT_EV = 4.5  # Frames further from the reference than this are aligned through a frame in between.
_MUCH_SHARPER_PX2 = 1.5


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class FrameAnalysis:
    """What was measured and decided about one frame.

    Attributes:
        exposure: Relative to the reference. It is only a rough figure for a dropped frame.
        clipped: The share of samples that are saturated.
        motion: From the reference to this frame, or None if the frame is dropped.
        blur_px2: Blur beyond the reference's, as a variance per axis; negative for a sharper frame.
        dropped: Why the frame is left out, or None.
        repairs: Its hot and dead pixels.
    """

    frame: Frame
    sensor: Sensor
    exposure: float
    clipped: float
    motion: Motion | None
    blur_px2: float
    dropped: str | None
    repairs: Repairs = NO_REPAIRS


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Analysis:
    """What was measured and decided about a burst.

    Attributes:
        frames: In the burst's order.
        mean_rgb: (3,), the scene's mean colour in camera space.
        notes: What the user should be told: guessed metadata and dropped frames.
    """

    frames: tuple[FrameAnalysis, ...]
    reference: int
    mean_rgb: Floats
    notes: tuple[str, ...]

    def sources(self) -> list[Source]:
        """Return the frames to merge: the reference, then the others from the most alike to the least."""

        def distance(index: int) -> tuple[bool, int, int]:
            stops = round(float(np.log2(self.frames[index].exposure)))
            return stops > 0, abs(stops), abs(index - self.reference)

        ordered = [self.frames[index] for index in sorted(range(len(self.frames)), key=distance)]
        return [
            Source(
                frame=it.frame,
                sensor=it.sensor,
                exposure=it.exposure,
                motion=it.motion,
                blur_px2=it.blur_px2,
                repairs=it.repairs,
            )
            for it in ordered
            if it.motion
        ]


def analyse(burst: Burst, *, reference: int | None = None, align: bool = True) -> Analysis:
    """Calibrate and align a burst.

    Args:
        reference: The frame whose moment and framing the result shows, counted from 0. By default a sharp,
            little-clipped one.
        align: False takes the frames as they lie.
    """
    count = len(burst.frames)
    reference = burst.reference if reference is None else reference
    if reference is not None and not 0 <= reference < count:
        raise InputError(f"There is no frame {reference} to be the reference; choose one from 0 to {count - 1}.")
    sensors = measure_sensors(burst)
    surveys = parallel_map(lambda index: survey_frame(burst.frames[index], sensors[index]), range(count), "Calibrating")
    rough = rough_exposures(surveys)
    ranking = rank_references(surveys, rough) if reference is None else [reference]
    analysis = _analyse_against(ranking[0], surveys, rough, align)
    if (other := _better_reference(analysis, ranking)) is not None:
        second = _analyse_against(other, surveys, rough, align)
        analysis = second if len(second.notes) <= len(analysis.notes) else analysis
    analysis = replace(analysis, frames=_with_repairs(analysis.frames))
    return replace(analysis, frames=_with_refined_noise(analysis), notes=burst.notes + analysis.notes)


def _with_repairs(frames: tuple[FrameAnalysis, ...]) -> tuple[FrameAnalysis, ...]:
    used = [it for it in frames if not it.dropped]
    found = find_repairs([it.frame for it in used], [it.sensor for it in used], np.array([it.exposure for it in used]))
    repairs = dict(zip(used, found, strict=True))
    return tuple(replace(it, repairs=repairs.get(it, NO_REPAIRS)) for it in frames)


def _with_refined_noise(analysis: Analysis) -> tuple[FrameAnalysis, ...]:
    sources = analysis.sources()
    refined = {
        sensor: replace(sensor, noise=refined_noise([source for source in sources if source.sensor is sensor]))
        for sensor in {source.sensor for source in sources}
    }
    return tuple(replace(it, sensor=refined.get(it.sensor, it.sensor)) for it in analysis.frames)


def _better_reference(analysis: Analysis, ranking: list[int]) -> int | None:
    """Return another reference if alignment showed the first choice to be the odd one out, or badly shaken."""
    frames = analysis.frames
    dropped = [index for index in ranking if frames[index].dropped]
    if len(dropped) > len(ranking) / 2:
        return dropped[0]
    sharper = (i for i in ranking if frames[i].blur_px2 < -_MUCH_SHARPER_PX2 and 0.2 < frames[i].exposure < 1.3)
    return next(sharper, None)


def _analyse_against(reference: int, surveys: list[Survey], rough: Array, align: bool) -> Analysis:
    dropped = {}
    for index, survey in enumerate(surveys):
        if index != reference and (survey.is_white or survey.is_black):
            dropped[index] = "it is clipped all over" if survey.is_white else "it is black"
    wanted, still = set(range(len(surveys))) - set(dropped), Registration(motion=Motion.still(surveys[0].frame.shape))
    registrations = _align_all(reference, surveys, rough, wanted) if align else dict.fromkeys(wanted, still)
    exposures = _exact_exposures(reference, surveys, rough, registrations)
    frames = []
    for index, survey in enumerate(surveys):
        found = registrations.get(index)
        frames.append(
            FrameAnalysis(
                frame=survey.frame,
                sensor=survey.sensor,
                exposure=exposures.get(index, float(rough[index] / rough[reference])),
                clipped=survey.clipped,
                motion=found.motion if found else None,
                blur_px2=found.blur_px2 if found else 0.0,
                dropped=None if found else dropped.get(index, "it could not be aligned with the reference"),
            )
        )
    notes = tuple(f"{it.frame.name} was left out: {it.dropped}." for it in frames if it.dropped)
    least_clipped = min((surveys[index] for index in registrations), key=lambda survey: round(survey.clipped, 2))
    return Analysis(frames=tuple(frames), reference=reference, mean_rgb=least_clipped.mean_rgb, notes=notes)


def _align_all(reference: int, surveys: list[Survey], rough: Array, wanted: set[int]) -> dict[int, Registration]:
    """Align frames with the reference, or else with the aligned frame that is nearest in exposure."""
    shape, stops = surveys[reference].frame.shape, np.log2(rough)
    done = {reference: Registration(motion=Motion.still(shape))}
    tried: set[tuple[int, int]] = set()

    def align(job: tuple[int, int]) -> Registration | None:
        moving, fixed = surveys[job[0]], surveys[job[1]]
        pair = build_pair(fixed.frame, fixed.sensor, moving.frame, moving.sensor, rough_ratio(moving, fixed))
        return register(pair, shape)

    while True:
        anchors = {
            i: min(done, key=lambda j: (round(abs(stops[i] - stops[j])), abs(i - j))) for i in wanted - set(done)
        }
        jobs = sorted(job for job in anchors.items() if job not in tried)
        if not jobs:
            return done
        # A wide gap is crossed only when nothing can narrow it any more.
        jobs = [(i, j) for i, j in jobs if abs(stops[i] - stops[j]) <= _DIRECT_EV] or jobs
        tried.update(jobs)
        for (index, anchor), found in zip(jobs, parallel_map(align, jobs, "Aligning"), strict=True):
            if found and anchor != reference:
                via = done[anchor]
                done[index] = Registration(motion=via.motion.then(found.motion), blur_px2=via.blur_px2 + found.blur_px2)
            elif found:
                done[index] = found


def _exact_exposures(
    reference: int, surveys: list[Survey], rough: Array, registrations: dict[int, Registration]
) -> dict[int, float]:
    """Measure each frame against the nearest exposure already measured, working outwards from the reference."""
    stops = np.log2(rough / rough[reference])
    order = sorted(registrations, key=lambda index: (index != reference, abs(stops[index])))
    centres = patch_centres(surveys[reference].frame)
    measured = parallel_map(
        lambda i: measure_patches(surveys[i].frame, surveys[i].sensor, centres + registrations[i].motion.at(centres)),
        order if len(order) > 1 else [],
    )
    patches = dict(zip(order, measured, strict=False))
    exposures = {reference: 1.0}
    for index in order[1:]:
        anchor = min(exposures, key=lambda other: round(abs(stops[index] - stops[other])))
        guess = rough_ratio(surveys[index], surveys[anchor])
        exposures[index] = exposures[anchor] * exposure_ratio(patches[index], patches[anchor], guess)
    return exposures
