"""Write bursts to files, by the same steps as `batch`."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from burstfuse import Burst, InputError, fuse, read_burst
from burstfuse.app.command import batch_command, merge_commands
from burstfuse.app.library import Library
from burstfuse.app.settings import WB, Settings, finish_of, label_of, suiting
from burstfuse.app.task import Task, in_one_line
from burstfuse.card.batch import Job, run_jobs
from burstfuse.card.naming import frame_count, result_paths


@dataclass(frozen=True, slots=True, kw_only=True)
class Output:
    """Where and how exports are written."""

    folder: Path
    kind: str = "jpg"
    settings: Settings = field(default_factory=dict)


class Plan:
    """What an export would do. It holds the settings of the moment, so later changes do not reach it.

    Attributes:
        stacks: By their numbers, with the output's settings and without any that the format has no use for.
        unused: The labels of those of a burst's own.
    """

    def __init__(self, library: Library, numbers: Sequence[int] | None, output: Output) -> None:
        library.check_settled()
        self.library, self.output = library, output
        chosen = library.stacks if numbers is None else {number: library.stack(number) for number in numbers}
        if not chosen:
            raise InputError("There is no burst to export; select one.")
        self.stacks = {
            number: replace(it, settings=suiting({**it.settings, **output.settings}, output.kind))
            for number, it in chosen.items()
        }
        lost = {
            name for number, it in chosen.items() for name in it.settings if name not in self.stacks[number].settings
        }
        self.unused = sorted(map(label_of, lost))
        groups = [it.used for it in self.stacks.values()]
        self.paths = result_paths(groups, library.folder, output.folder, output.kind)

    @property
    def existing(self) -> list[Path]:
        return list(filter(os.path.lexists, self.paths))

    @property
    def commands(self) -> list[str]:
        library, stacks = self.library, list(self.stacks.values())
        is_card = len(stacks) == len(library.stacks) > 1 and library.is_as_found
        line = is_card and batch_command(
            library.folder, library.grouping.frames, stacks, self.output.folder, self.output.kind
        )
        return [line] if line else merge_commands(stacks, self.paths)


@dataclass(slots=True, kw_only=True)
class Outcome:
    """What became of one burst: "written", "skipped" or "failed"."""

    burst: int
    path: Path
    state: str
    lines: Sequence[str] = ()


class Export(Task):
    """Of the files that exist, those in `replaced` are replaced and the others are skipped."""

    def __init__(self, plan: Plan, replaced: Collection[Path]) -> None:
        super().__init__(self._write)
        self.plan, self._replaced = plan, replaced
        self.outcomes: list[Outcome] = []
        self.current: Path | None = None

    def _write(self) -> None:
        numbers, skipped = {}, set(self.plan.existing) - set(self._replaced)
        for (number, stack), path in zip(self.plan.stacks.items(), self.plan.paths, strict=True):
            if path in skipped:
                self.outcomes.append(Outcome(burst=number, path=path, state="skipped"))
            else:
                numbers[Job(frames=stack.paths, count=frame_count(stack.used), output=path)] = number
        stacks = {job.frames: self.plan.stacks[number] for job, number in numbers.items()}
        notes: dict[Job, Sequence[str]] = {}

        def read(paths: Sequence[Path]) -> Burst:
            with in_one_line():
                return read_burst(paths, wb=stacks[tuple(paths)].settings.get(WB))

        def develop(burst: Burst, job: Job) -> None:
            self.current, stack = job.output, stacks[job.frames]
            with in_one_line():
                image = fuse(burst, stack.options)
                image.save(job.output, finish_of(stack.settings), force=job.output in self._replaced)
            notes[job] = image.analysis.notes

        for job, failure in run_jobs(list(numbers), read, develop):
            state, lines = ("failed", [failure]) if failure else ("written", notes.pop(job))
            self.current = None
            self.gauge.restart()
            self.outcomes.append(Outcome(burst=numbers[job], path=job.output, state=state, lines=lines))
