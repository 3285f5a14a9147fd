"""Merge the bursts of a card, one after another."""

import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from pathlib import Path

from burstfuse.card.grouping import group_shots
from burstfuse.card.naming import frame_count, result_paths, worth_merging
from burstfuse.card.shots import find_shots
from burstfuse.core.burst import Burst
from burstfuse.errors import BurstfuseError, InputError
from burstfuse.formats.read.paths import natural_key
from burstfuse.formats.write.target import make_folder, remove_leftovers
from burstfuse.runtime.progress import tracked, watch

_RESULT_NAME = re.compile(r"[^.].*_x[0-9]+\.(dng|exr|tif|jpg|png)", re.DOTALL)


@dataclass(frozen=True, slots=True, kw_only=True)
class Job:
    """A burst's files, the number of frames in them, and the result's place."""

    frames: tuple[Path, ...]
    count: int
    output: Path

    @property
    def is_done(self) -> bool:
        return self.output.exists()


def plan_jobs(card: Path, folder: Path, suffix: str, *, frames: int | None = None) -> list[Job]:
    """Return the card's bursts, each with its place in `folder`."""
    groups = worth_merging(group_shots(find_shots(card), frames))
    if not groups:
        raise InputError(f"{card} holds no RAW files and no bursts of pictures; check the path.")
    return [
        Job(frames=tuple(shot.path for shot in group), count=frame_count(group), output=output)
        for group, output in zip(groups, result_paths(groups, card, folder, suffix), strict=True)
    ]


def find_results(folder: Path) -> list[Path]:
    """Return the results in and below `folder`, of whichever card and run."""
    named = (path for path in folder.rglob("*_x*") if _RESULT_NAME.fullmatch(path.name) and path.is_file())
    return sorted(named, key=natural_key)


def run_jobs(
    jobs: Sequence[Job], read: Callable[[Sequence[Path]], Burst], develop: Callable[[Burst, Job], None]
) -> Iterator[tuple[Job, str | None]]:
    """Yield each job, once it is over, with the reason if it failed. The next is read while this one is developed."""
    remove_leftovers(job.output for job in jobs)
    with ThreadPoolExecutor(1) as reader:

        def begin(job: Job) -> Future[Burst]:
            return reader.submit(copy_context().run, _unreported, read, job)

        waiting = list(map(begin, jobs[:1]))
        for index, job in enumerate(tracked(jobs, "Merging bursts"), 1):
            waiting += map(begin, jobs[index : index + 1])
            yield job, _attempt(job, waiting.pop(0), develop)


def _unreported(read: Callable[[Sequence[Path]], Burst], job: Job) -> Burst:
    """Read ahead, without mixing those steps into the progress of the burst before."""
    with watch(lambda *_: None):
        return read(job.frames)


def _attempt(job: Job, reading: Future[Burst], develop: Callable[[Burst, Job], None]) -> str | None:
    try:
        burst = reading.result()
        make_folder(job.output.parent)
        develop(burst, job)
    except BurstfuseError as error:
        return str(error)
    except MemoryError:
        return f"{job.frames[0]} starts a burst that does not fit in memory; merge fewer of its frames."
    return None
