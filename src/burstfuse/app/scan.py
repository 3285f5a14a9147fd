"""Find a folder's bursts in the background, and show them as soon as their headers are read."""

from contextlib import suppress
from pathlib import Path
from threading import Event

from burstfuse import InputError, watch
from burstfuse.app.library import Grouping, Library
from burstfuse.app.task import Task
from burstfuse.card.grouping import group_shots
from burstfuse.card.naming import worth_merging
from burstfuse.card.shots import Shot, find_shots, read_shot
from burstfuse.core.burst import check_count
from burstfuse.formats.inputs import frame_paths


class Scan(Task):
    """
    Args:
        grouping: By default as it was for `earlier`, with the user's splits and joins if the files are the same.
        earlier: The library of the last visit to this folder. Its bursts' settings are kept.
        may_work: While it is not set, the scan pauses and leaves the cores to what the user is waiting for.

    Attributes:
        loose: Where no burst was found, the number of files that could be taken as one.
    """

    def __init__(self, folder: Path, grouping: Grouping | None, earlier: Library | None, may_work: Event) -> None:
        super().__init__(lambda: self._find(grouping, earlier, may_work))
        self.folder, self.loose = folder, 0
        self.library: Library | None = None

    def _find(self, asked: Grouping | None, earlier: Library | None, may_work: Event) -> None:
        def advance(stage: str, done: int, total: int) -> None:
            self.gauge.advance(stage, done, total)
            may_work.wait()

        grouping = asked or (earlier.grouping if earlier else Grouping())
        if earlier and not asked and grouping.as_one and self._loose_paths() != [it.path for it in earlier.shots]:
            grouping = Grouping()
        shots = self._loose_shots() if grouping.as_one else find_shots(self.folder)
        if earlier and not asked and earlier.is_settled and earlier.stacks and earlier.shots == shots:
            self.library = earlier
            return
        library = Library(self.folder, shots, grouping)
        first = [shots] if grouping.as_one else worth_merging(group_shots(shots, grouping.frames, by_scene=False))
        library.group(first, like=earlier or library, is_settled=grouping.as_one)
        self.library = library
        if not library.is_settled:
            with watch(advance):
                library.group(worth_merging(group_shots(shots, grouping.frames)), like=library, is_settled=True)
        if not library.stacks:
            self.loose = len(self._loose_paths())

    def _loose_paths(self) -> list[Path]:
        with suppress(InputError):
            return frame_paths(self.folder)
        return []

    def _loose_shots(self) -> list[Shot]:
        check_count(len(paths := self._loose_paths()))
        return [read_shot(path) or Shot(path=path) for path in paths]
