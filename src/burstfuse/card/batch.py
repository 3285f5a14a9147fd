"""Merge the bursts of a card, one after another."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from burstfuse.burst import Burst
from burstfuse.card.grouping import group_shots
from burstfuse.card.shots import find_shots
from burstfuse.errors import BurstfuseError, InputError
from burstfuse.progress import tracked
from burstfuse.write.target import make_folder, remove_leftovers


@dataclass(frozen=True, slots=True, kw_only=True)
class Job:
    frames: tuple[Path, ...]
    output: Path


def plan_jobs(card: Path, folder: Path, suffix: str, *, frames: int | None = None) -> list[Job]:
    """Return the card's bursts, each with its place in `folder`.

    A result is named by its first frame, that frame's time and the number of frames. Another card, on which the
    camera has used the same names again, is therefore never taken for done.
    """
    jobs = []
    for group in group_shots(find_shots(card), frames):
        first = group[0]
        time = f"_{first.time:%Y%m%d-%H%M%S}" if first.time else ""
        output = folder / first.path.parent.relative_to(card) / f"{first.path.stem}{time}_x{len(group)}.{suffix}"
        jobs.append(Job(frames=tuple(shot.path for shot in group), output=output))
    taken: dict[Path, Job] = {}
    for job in jobs:
        if (other := taken.setdefault(job.output, job)) is not job:
            raise InputError(f"{job.frames[0]} and {other.frames[0]} would give results of one name; rename one.")
    return jobs


def run_jobs(
    jobs: Sequence[Job], read: Callable[[Sequence[Path]], Burst], develop: Callable[[Burst, Job], None]
) -> Iterator[tuple[Job, str | None]]:
    """Yield each job, once it is over, with the reason if it failed. The next is read while this one is developed."""
    remove_leftovers(job.output for job in jobs)
    with ThreadPoolExecutor(1) as reader:
        waiting: list[Future[Burst]] = [reader.submit(read, job.frames) for job in jobs[:1]]
        for index, job in enumerate(tracked(jobs, "Merging bursts"), 1):
            waiting += [reader.submit(read, following.frames) for following in jobs[index : index + 1]]
            yield job, _attempt(job, waiting.pop(0), develop)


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
