"""Everything that is decided about a burst before its pixels are merged."""

from dataclasses import dataclass, replace

import numpy as np

from burstfuse.align.motion import Motion
from burstfuse.align.pyramid import build_pair
from burstfuse.align.register import Registration, register
from burstfuse.align.source import Source
from burstfuse.analysis.recheck import refined_noise
from burstfuse.calibrate.agreement import odd_shares
from burstfuse.calibrate.exposure import Patches, black_error, exposure_ratio, measure_patches, patch_centres
from burstfuse.calibrate.flaws.correction import Flaws
from burstfuse.calibrate.flaws.search import find_flaws
from burstfuse.calibrate.reference import rank_references
from burstfuse.calibrate.sensor import Sensor, measure_sensors
from burstfuse.calibrate.survey import Survey, rough_exposures, rough_ratio, survey_frame
from burstfuse.core.burst import Burst, Frame
from burstfuse.errors import InputError
from burstfuse.runtime.arrays import Array, Floats
from burstfuse.runtime.parallel import parallel_map

_DIRECT_EV = 4.5  # Frames further from the reference than this are aligned through a frame in between.
_MUCH_SHARPER_PX2 = 1.5
_NO_FLAWS = Flaws()


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class FrameAnalysis:
    """What was measured and decided about one frame.

    Attributes:
        exposure: Relative to the reference. It is only a rough figure for a dropped frame.
        clipped: The share of samples that are saturated.
        motion: From the reference to this frame, or None if the frame is dropped.
        blur_px2: Blur beyond the reference's, as a variance per axis; negative for a sharper frame.
        dropped: Why the frame is left out, or None.
        odd: The share of the picture in which it differs from frames that agree, if that is unusually large; else 0.
        flaws: The bad pixels and patterns of its sensor.
    """

    frame: Frame
    sensor: Sensor
    exposure: float
    clipped: float
    motion: Motion | None
    blur_px2: float
    dropped: str | None
    odd: float
    flaws: Flaws = _NO_FLAWS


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
                flaws=it.flaws,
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
        analysis = min(second, analysis, key=_faults)
    analysis = replace(analysis, frames=_with_flaws(analysis.frames))
    return replace(analysis, frames=_with_refined_noise(analysis), notes=burst.notes + analysis.notes)


def _faults(analysis: Analysis) -> tuple[int, bool]:
    """Return how many frames a reference loses, and whether it is the odd one out."""
    return sum(it.motion is None for it in analysis.frames), analysis.frames[analysis.reference].odd > 0


def _with_flaws(frames: tuple[FrameAnalysis, ...]) -> tuple[FrameAnalysis, ...]:
    used = [it for it in frames if not it.dropped]
    sound = [it for it in used if not it.odd] or used
    exposures, clipped = np.array([(it.exposure, it.clipped) for it in sound]).T
    found = find_flaws([it.frame for it in sound], [it.sensor for it in sound], exposures, clipped)
    flaws = {it.sensor: own for it, own in zip(sound, found, strict=True)}
    return tuple(replace(it, flaws=flaws.get(it.sensor, Flaws(found[0].defects))) for it in frames)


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
    sound = [index for index in ranking if not (frames[index].dropped or frames[index].odd)]
    sharper = (i for i in sound if frames[i].blur_px2 < -_MUCH_SHARPER_PX2 and 0.2 < frames[i].exposure < 1.3)
    return next(iter(sound) if frames[analysis.reference].odd else sharper, None)


def _analyse_against(reference: int, surveys: list[Survey], rough: Array, align: bool) -> Analysis:
    dropped = {}
    for index, survey in enumerate(surveys):
        if index != reference and (survey.is_white or survey.is_black):
            dropped[index] = "it is clipped all over" if survey.is_white else "it is black"
    wanted, still = set(range(len(surveys))) - set(dropped), Registration(motion=Motion.still(surveys[0].frame.shape))
    registrations = _align_all(reference, surveys, rough, wanted) if align else dict.fromkeys(wanted, still)
    patches = _aligned_patches(reference, surveys, registrations)
    steps = _exposure_steps(reference, surveys, rough, set(registrations))
    exposures = _exact_exposures(reference, steps, patches)
    odd = odd_shares(patches, exposures)
    sensors = _with_true_black(surveys, [step for step in steps if not odd.keys() & step[:2]], patches)
    if any(sensor.black_error.any() for sensor in sensors.values()):
        patches = {index: it.less(sensors[surveys[index].sensor].black_error) for index, it in patches.items()}
        odd = odd_shares(patches, exposures := _exact_exposures(reference, steps, patches))
    least_damage = min(survey.damaged for survey in surveys)
    frames = []
    for index, survey in enumerate(surveys):
        found = registrations.get(index)
        frames.append(
            FrameAnalysis(
                frame=survey.frame,
                sensor=sensors[survey.sensor],
                exposure=exposures.get(index, float(rough[index] / rough[reference])),
                clipped=survey.clipped,
                motion=found.motion if found else None,
                blur_px2=found.blur_px2 if found else 0.0,
                dropped=None if found else dropped.get(index, "it could not be aligned with the reference"),
                odd=max(odd.get(index, 0.0), survey.damaged * (survey.damaged > least_damage)),
            )
        )
    notes = tuple(_note(it, index == reference) for index, it in enumerate(frames) if it.dropped or it.odd)
    least_clipped = min((surveys[index] for index in registrations), key=lambda survey: round(survey.clipped, 2))
    return Analysis(frames=tuple(frames), reference=reference, mean_rgb=least_clipped.mean_rgb, notes=notes)


def _note(it: FrameAnalysis, is_reference: bool) -> str:
    if it.dropped:
        return f"{it.frame.name} was left out: {it.dropped}."
    outcome = "The result shows that, as it is the reference" if is_reference else "It was used only where it agrees"
    return (
        f"{it.frame.name} differs from the other frames in {it.odd:.0%} of the picture, "
        f"as after damage, a flash, flicker or a passer-by. {outcome}."
    )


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


def _aligned_patches(reference: int, surveys: list[Survey], aligned: dict[int, Registration]) -> dict[int, Patches]:
    centres, indices = patch_centres(surveys[reference].frame), list(aligned) if len(aligned) > 1 else []
    measured = parallel_map(
        lambda i: measure_patches(surveys[i].frame, surveys[i].sensor, centres + aligned[i].motion.at(centres)), indices
    )
    return dict(zip(indices, measured, strict=True))


def _exposure_steps(
    reference: int, surveys: list[Survey], rough: Array, used: set[int]
) -> list[tuple[int, int, float]]:
    """Return, outwards from the reference, each frame, the nearest exposure before it, and their rough ratio."""
    stops, steps = np.log2(rough / rough[reference]), []
    order = sorted(used, key=lambda index: (index != reference, abs(stops[index])))
    for done, index in enumerate(order[1:], 1):
        anchor = min(order[:done], key=lambda other: round(abs(stops[index] - stops[other])))
        steps.append((index, anchor, rough_ratio(surveys[index], surveys[anchor])))
    return steps


def _exact_exposures(
    reference: int, steps: list[tuple[int, int, float]], patches: dict[int, Patches]
) -> dict[int, float]:
    ratios = parallel_map(lambda step: exposure_ratio(patches[step[0]], patches[step[1]], step[2]), steps)
    exposures = {reference: 1.0}
    for (index, anchor, _), ratio in zip(steps, ratios, strict=True):
        exposures[index] = exposures[anchor] * ratio
    return exposures


def _with_true_black(
    surveys: list[Survey], steps: list[tuple[int, int, float]], patches: dict[int, Patches]
) -> dict[Sensor, Sensor]:
    """Return each sensor with the error in its black level, as its own frames of unequal exposure show it."""
    pairs: dict[Sensor, list[tuple[Patches, Patches, float]]] = {survey.sensor: [] for survey in surveys}
    for index, anchor, ratio in steps:
        if surveys[index].sensor is surveys[anchor].sensor and abs(np.log2(ratio)) > 0.5:
            pairs[surveys[index].sensor].append((patches[index], patches[anchor], ratio))
    return {sensor: replace(sensor, black_error=black_error(own)) for sensor, own in pairs.items()}
