"""Which shots belong together: those taken without a pause, of one scene, within one exposure cycle."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from itertools import pairwise
from pathlib import Path

from burstfuse.card.likeness import differ, thumbnail
from burstfuse.card.shots import Shot
from burstfuse.runtime.arrays import Floats
from burstfuse.runtime.parallel import core_count, parallel_map
from burstfuse.runtime.progress import tracked

Group = Sequence[Shot]

# Most cameras keep whole seconds, so frames half a second apart can seem one and a half apart.
_LONGEST_PAUSE_S = 2.0
_LONGEST_BURST = 64  # A longer run is more likely a sequence of moments than one picture.
_SAME_EV = 0.12
_FILES_PER_CORE = 16
# A dark frame, with its subtraction, takes up to this many times as long as the exposure.
_DARK_FRAME_SHARE = 1.1
# No camera's range of shutter times ends between these.
_FASTEST_LIMIT_S, _SLOWEST_LIMIT_S = 1 / 900, 4.0


def group_shots(shots: Sequence[Shot], frames: int | None = None, *, by_scene: bool = True) -> list[Group]:
    """Return the bursts in order.

    Args:
        frames: Simply count off each folder's files, so many at a time.
        by_scene: If not, only the headers count. That opens no file, but may take two scenes for one.
    """
    sequences: dict[tuple[object, ...], list[Shot]] = {}
    for shot in shots:
        # Counting must not slip at a file whose header is lost, so then only the kind of file tells cameras apart.
        if frames or not shot.stands_alone:
            sequences.setdefault((_roll(shot), shot.path.suffix.lower() if frames else shot.camera), []).append(shot)
    if frames:
        return [run[start : start + frames] for run in sequences.values() for start in range(0, len(run), frames)]
    in_time = (sorted(series, key=lambda shot: shot.time or datetime.min) for series in sequences.values())
    runs = [run for series in in_time for run in _split(series, _pauses)]
    if by_scene:
        runs = _split_by_scene(runs)
    for cuts in (_new_cycles, _too_many):
        runs = [part for run in runs for part in _split(run, cuts)]
    order = {shot: index for index, shot in enumerate(shots)}
    return sorted([*runs, *([shot] for shot in shots if shot.stands_alone)], key=lambda group: order[group[0]])


def _split_by_scene(runs: list[Group]) -> list[Group]:
    compared = [shot for run in runs if len(run) > 1 for shot in run]
    thumbnails: dict[Shot, Floats | None] = {}
    step = _FILES_PER_CORE * core_count()
    # A few at a time, so that the app's previews do not queue behind a whole card.
    for start in tracked(range(0, len(compared), step), "Grouping"):
        some = compared[start : start + step]
        thumbnails.update(zip(some, parallel_map(lambda shot: thumbnail(shot.path), some), strict=True))

    def new_scenes(run: Group) -> Iterable[int]:
        # One odd frame, such as a flash or a passer-by, does not end a burst.
        for index in range(1, len(run)):
            pairs = ((index - 1, index), (index - 2, index), (index - 1, index + 1))
            if all(differ(thumbnails[run[a]], thumbnails[run[b]]) for a, b in pairs if a >= 0 and b < len(run)):
                yield index

    return [part for run in tracked(runs, "Comparing scenes") for part in _split(run, new_scenes)]


def _roll(shot: Shot) -> Path:
    """Return the shot's folder or, for a camera's numbered folders, the one above: a burst may run on into the next."""
    folder = shot.path.parent
    return (
        folder.parent if re.fullmatch(r"[1-9][0-9]{2}\w{5}", folder.name) and folder.parent.name == "DCIM" else folder
    )


def _split(run: Group, cuts: Callable[[Group], Iterable[int]]) -> list[Group]:
    return [run[start:stop] for start, stop in pairwise([0, *cuts(run), len(run)])]


def _pauses(series: Group) -> Iterable[int]:
    for index, (before, after) in enumerate(pairwise(series), 1):
        if before.time and after.time:
            if not _follows_at_once((after.time - before.time).total_seconds(), before.seconds, after.seconds):
                yield index
        elif before.time or after.time:
            yield index


def _follows_at_once(gap_s: float, before_s: float, after_s: float) -> bool:
    """Tell whether the gap between two frames' times is filled by an exposure, or by that and a dark frame."""
    # Makers differ on whether a frame's time is its start or its end.
    pauses = gap_s - before_s, gap_s - after_s
    # Long-exposure noise reduction keeps the shutter closed for as long again.
    dark = before_s - _LONGEST_PAUSE_S, before_s * _DARK_FRAME_SHARE + _LONGEST_PAUSE_S
    return any(pause <= _LONGEST_PAUSE_S or dark[0] <= pause <= dark[1] for pause in pauses)


def _new_cycles(run: Group) -> Iterable[int]:
    """Cut where an exposure comes back after others, or where the steps between exposures start to repeat."""
    # The bias shows a bracket's cycle even if the metering drifts from one set to the next.
    stops = [shot.bias_ev or 0.0 for shot in run]
    if len(set(stops)) == 1:
        stops = [math.log2(shot.exposure or 1) for shot in run]
    steps = [after - before for before, after in pairwise(stops)]
    if max(stops) - min(stops) < 0.6:  # A burst on automatic exposure, not a bracket.
        return
    for period in range(2, len(run) // 2 + 1):
        within = [index for index in range(len(steps)) if (index + 1) % period]
        repeats = all(abs(steps[index] - steps[index % period]) < _SAME_EV for index in within)
        if len(run) % period == 0 and repeats and _is_cycle(stops[:period], stops[period : 2 * period]):
            yield from range(period, len(run), period)
            return
    start = 0
    for index in range(1, len(run)):
        earlier = [abs(stop - stops[index]) < _SAME_EV for stop in stops[start:index]]
        if not any(earlier) or earlier[-1]:
            continue
        # A step that the shutter cannot reach repeats its limit. The bracket may even start there, and widen on.
        widens = index + 1 < len(run) and all(abs(stop - stops[index + 1]) >= _SAME_EV for stop in stops[start:index])
        if not (_is_at_limit(run[index], run) and (widens or not earlier[0])):
            yield index
            start = index


def _is_at_limit(shot: Shot, run: Group) -> bool:
    times = [it.seconds for it in run]
    return 0 < shot.seconds == min(times) < _FASTEST_LIMIT_S or shot.seconds == max(times) >= _SLOWEST_LIMIT_S


def _is_cycle(first: Sequence[float], second: Sequence[float]) -> bool:
    """Tell whether two stretches with equal steps are one bracket twice, and not the halves of a long one."""
    return max(first) - min(first) >= 0.6 and abs(first[0] - second[0]) < min(
        1 + _SAME_EV, (max(first) - min(first)) / 2
    )


def _too_many(run: Group) -> Iterable[int]:
    parts = -(-len(run) // _LONGEST_BURST)
    return (len(run) * part // parts for part in range(1, parts))
