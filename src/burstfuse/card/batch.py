"""Merge the bursts of a card, one after another."""

import os
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from pathlib import Path

from burstfuse.card.grouping import group_shots
from burstfuse.card.shots import find_shots
from burstfuse.core.burst import Burst
from burstfuse.errors import BurstfuseError, InputError
from burstfuse.formats.read.paths import natural_key
from burstfuse.formats.write.target import make_folder, remove_leftovers
from burstfuse.runtime.progress import tracked, watch

_LONGEST_NAME_BYTES = 251  # Most file systems allow 255, and editors add ".xmp".
_RESULT_NAME = re.compile(r"[^.].*_x[0-9]+\.(dng|exr|tif|jpg|png)", re.DOTALL)


@dataclass(frozen=True, slots=True, kw_only=True)
class Job:
    """A burst's files, the number of frames in them, and the result's place."""

    frames: tuple[Path, ...]
    count: int
    output: Path

    @property
    def is_done(self) -> bool:
        return os.path.exists(self.output)  # noqa: PTH110  (`Path` raises on a name that is too long.)


def plan_jobs(card: Path, folder: Path, suffix: str, *, frames: int | None = None) -> list[Job]:
    """Return the card's bursts, each with its place in `folder`.

    A result is named by its first frame, that frame's time and the number of frames. Another card, on which the
    camera has used the same names again, is therefore never taken for done.
    """
    jobs = []
    # A lone picture is finished already.
    groups = [it for it in group_shots(find_shots(card), frames) if len(it) > 1 or not it[0].is_picture]
    if not groups:
        raise InputError(f"{card} holds no RAW files and no bursts of pictures; check the path.")
    for group in groups:
        first = group[0]
        time = f"_{first.time:%Y%m%d-%H%M%S}" if first.time else ""
        count = sum(shot.frames for shot in group)
        output = (
            folder / first.path.parent.relative_to(card) / _fitted_name(first.path.stem, f"{time}_x{count}.{suffix}")
        )
        jobs.append(Job(frames=tuple(shot.path for shot in group), count=count, output=output))
    taken: dict[Path, Job] = {}
    for job in jobs:
        if (other := taken.setdefault(job.output, job)) is not job:
            raise InputError(f"{job.frames[0]} and {other.frames[0]} would give results of one name; rename one.")
    return jobs


def _fitted_name(stem: str, ending: str) -> str:
    """Cut a stem that would make the name too long for a file system. A checksum keeps such names apart."""
    if len(os.fsencode(stem + ending)) > _LONGEST_NAME_BYTES:
        ending = f"~{zlib.crc32(os.fsencode(stem)):08x}{ending}"
    while len(os.fsencode(stem + ending)) > _LONGEST_NAME_BYTES:
        stem = stem[:-1]
    return stem + ending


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
